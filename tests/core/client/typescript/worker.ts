import { NativeConnection, Worker } from "@temporalio/worker";

const activities = {
  async convert(price: { amount: string; currency: string }) {
    if (price.currency !== "EUR") {
      throw new RangeError(`no rate for ${price.currency}`);
    }
    return { amount: (Number(price.amount) * 2).toFixed(2), currency: "USD" };
  },
};

async function main() {
  const [address, taskQueue] = process.argv.slice(2);
  const connection = await NativeConnection.connect({ address });
  await (await Worker.create({ connection, taskQueue, activities })).run();
}

main();
