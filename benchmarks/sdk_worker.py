"""The plain SDK's worker, with its defaults. `unsandboxed` as an argument turns its sandbox off."""

import asyncio
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.app import flows, plain


def build(client, queue, **options):
    return Worker(
        client,
        task_queue=queue,
        workflows=[flows.Steps, flows.Fan],
        activities=[plain.step, plain.query],
        activity_executor=ThreadPoolExecutor(100),
        **options,
    )


async def main():
    options = {"workflow_runner": UnsandboxedWorkflowRunner()} if "unsandboxed" in sys.argv else {}
    worker = build(
        await Client.connect(os.environ["TEMPORAL_ADDRESS"]),
        os.environ["TEMPORAL_TASK_QUEUE"],
        **options,
    )
    print("The worker is ready")
    await worker.run()


if __name__ == "__main__":
    asyncio.run(main())
