import re

import pytest

pytestmark = pytest.mark.once

SOURCE = """
    from typing import Annotated, assert_type
    from fastapi import Depends
    from temporalio import activity, workflow
    import tenuto
    from tenuto_django.middleware import TemporalRequest
    from tenuto_flask.http import start_response

    def enqueueing(client: tenuto.Client) -> None:
        assert_type(client.enqueue("other", 1, task_queue="q").state(), tenuto.JobState)
        client.enqueue("other", 1, queue="q")  # wrong

    def view(request: TemporalRequest) -> None:
        assert_type(request.temporal, tenuto.Client)
        assert_type(request.atemporal, tenuto.AsyncClient)

    Key = Annotated[str, Depends(str)]

    @tenuto.activity(start_to_close_timeout=5)
    def charge(amount: int, note: str = "", key: Key = tenuto.INJECTED) -> str:
        return key

    @tenuto.on_queue("mail")
    @tenuto.activity(start_to_close_timeout=5)
    async def mail(to: str) -> bool:
        return True

    async def small(client: tenuto.Client, outbox: tenuto.AsyncOutbox) -> None:
        charge.batched(size=10, wait="1s").with_options(expires=5).enqueue(1, note="a")
        await mail.batched().aenqueue("a")
        await outbox.enqueue(mail.batched(), "a")
        mail.batched().enqueue(1)  # wrong
        client.enqueue(mail.batched(), 1)  # wrong

    class Texts:
        @tenuto.activity(start_to_close_timeout=5)
        def send(self, to: str) -> int:
            return 1

    @activity.defn
    async def plain(to: str) -> bytes:
        return b""

    @workflow.defn
    class Other:
        @workflow.run
        async def run(self, order: int) -> None: ...

        @workflow.signal
        def note(self, text: str) -> None: ...

        @workflow.signal
        def poke(self) -> None: ...

    @workflow.defn
    class Checkout:
        @workflow.run
        async def run(self, order: int, coupon: str = "") -> float:
            assert_type(await charge.execute(1, note="a"), str)
            assert_type(await mail.with_options(summary="a").start("a"), bool)
            assert_type(await Texts.send.execute_local("a"), int)
            await charge.execute("1")  # wrong
            assert_type(await charge.map([1, 2], concurrency=2), list[str])
            assert_type(await charge.map([1], ["a"], return_exceptions=True), list[str | Exception])
            await charge.map(["1"])  # wrong
            await charge.map([1], batchsize=2)  # wrong
            async with tenuto.Semaphore("a", 2):
                await mail.with_options(semaphore=tenuto.Semaphore("b")).execute("a")
            mail.with_options(semaphore="b")  # wrong
            await mail.execute()  # wrong
            await Texts.send.execute(1)  # wrong
            async with tenuto.Saga() as saga:
                saga.add_compensation(charge, 1)
                saga.add_compensation(charge, "1")  # wrong
            return 1.0

        @workflow.signal
        def approve(self, by: str, level: int = 1) -> None: ...

        @workflow.query
        def total(self) -> int:
            return 1

        @workflow.update
        async def add(self, amount: int) -> str:
            return ""

    async def use(temporal: tenuto.Temporal) -> None:
        client = temporal.client
        handle = client.start_workflow(Checkout.run, 1, id="a", run_timeout=5)
        assert_type(handle.result(), float)
        assert_type(client.execute_workflow(Checkout.run, 1, "c", id="a"), float)
        assert_type(await temporal.aclient.execute_workflow(Checkout.run, args=[1], id="a"), float)
        assert_type(handle.query(Checkout.total), int)
        assert_type(handle.execute_update(Checkout.add, 1), str)
        assert_type(client.get_workflow_handle_for(Checkout.run, "a").result(), float)
        assert_type(client.execute_activity(charge, 1, id="a"), str)
        handle.signal(Checkout.approve, "ada")
        handle.signal("approve", 1, 2, 3)
        client.get_workflow_handle("a").signal(Checkout.approve, "ada", 2)
        temporal.outbox().start_workflow(Checkout.run, 1, id="a").signal(Checkout.approve, "ada")
        client.start_workflow(Checkout.run, "1", id="a")  # wrong
        client.start_workflow(Checkout.run, id="a")  # wrong
        client.start_workflow(Checkout.run, 1)  # wrong
        client.start_workflow(Checkout.run, 1, id="a", run_timout=5)  # wrong
        await temporal.aclient.start_workflow(Checkout.run, 1, 2, id="a")  # wrong
        temporal.outbox().start_workflow(Checkout.run, "1", id="a")  # wrong
        handle.signal(Checkout.approve, 1)  # wrong
        handle.signal(Other.poke)  # wrong
        handle.query(Checkout.total, 1)  # wrong
        handle.execute_update(Checkout.add, "1")  # wrong
        start = client.start_workflow
        assert_type(start(Checkout.run, args=(1, "c"), id="a").result(), float)
        start(Checkout.run, args=("1", "c"), id="a")  # wrong
        start(Other.run, args=[1], id="a")
        start(Other.run, args=["1"], id="a")  # wrong
        start(Other.run, 1, id="a", start_signal=Other.poke)
        start(Other.run, 1, id="a", start_signal="any", start_signal_args=[1])
        start(Other.run, 1, id="a", start_signal=Other.note, start_signal_args=["a"])
        start(Other.run, 1, id="a", start_signal=Other.note, start_signal_args=[1])  # wrong
        start(Other.run, 1, id="a", start_signal=Other.note)  # wrong
        assert_type(start(Checkout.run, args=[1, "c"], id="a").result(), float)
        approve = Checkout.approve
        start(Checkout.run, 1, id="a", start_signal=approve, start_signal_args=["a", 1])
        start(Checkout.run, 1, id="a", start_signal=approve, start_signal_args=("a", 1))
        start(Checkout.run, 1, id="a", start_signal=approve, start_signal_args=(1, 1))  # wrong
        handle.signal(Checkout.approve, args=("ada",))
        handle.signal(Checkout.approve, args=(1,))  # wrong
        assert_type(handle.execute_update(Checkout.add, args=[1]), str)
        handle.execute_update(Checkout.add, args=["1"])  # wrong
        assert_type(handle.start_update(Checkout.add, 1), tenuto.UpdateHandle[str])
        assert_type(client.start_activity(mail, "a", id="a"), tenuto.ActivityHandle[bool])
        assert_type(client.execute_activity(plain, "a", id="a"), bytes)
        assert_type(client.execute_activity(Texts.send, args=["a"], id="a"), int)
        client.start_activity(charge, "1", id="a")  # wrong
        client.start_activity(plain, id="a")  # wrong
        await temporal.aoutbox().start_activity(mail, 1, id="a")  # wrong
        assert_type(charge.enqueue(1, note="a").result(), str)
        assert_type(await (await mail.with_options(debounce=1).aenqueue("a")).result(), bool)
        assert_type(client.enqueue(Texts.send, to="a").result(), int)
        assert_type(temporal.outbox().enqueue(mail, "a").result(), bool)
        assert_type(mail.enqueue_many(["a"], batch_size=9).result(), list[bool])
        assert_type(temporal.outbox().enqueue_many(mail, ["a"]).result(), list[bool])
        charge.enqueue(1, note=2)  # wrong
        await mail.aenqueue()  # wrong
        client.enqueue(charge, 1, notte="a")  # wrong
        await temporal.aoutbox().enqueue(mail, 1)  # wrong
        await mail.aenqueue_many([1])  # wrong
        start_response(charge, 1, status_url=str)
        start_response(charge, "1", status_url=str)  # wrong
        start_response(Checkout.run, 1, status_url=str)
        start_response(Checkout.run, "1", status_url=str)  # wrong
        tenuto.schedule("a", charge, 1, every=60)
        tenuto.schedule("a", charge, "1", every=60)  # wrong
        assert_type(client.set_schedule("a", charge, 1, cron="@daily"), tenuto.ScheduleHandle)
        client.set_schedule("a", charge, "1", every=60)  # wrong
        temporal.outbox().set_schedule("a", Checkout.run, "1", every=60)  # wrong
        assert_type(next(handle.events()), tenuto.Event)
        tenuto.set_progress("1")  # wrong
        temporal.outbox().get_workflow_handle("a").signal(Other.note, "a", dedupe_key="k")
        temporal.outbox().get_workflow_handle("a").signal(Other.note, "a", dedupe="k")  # wrong
        assert_type(client.for_namespace("a"), tenuto.Client)
        tenuto.Temporal(adress="a")  # wrong
        tenuto.Sagga  # wrong
"""


def test_mypy_rejects_the_wrong_lines_and_no_others(project):
    said = project.write({"use.py": SOURCE}).run("mypy", "--strict", "use.py", status=1)
    lines = (project.root / "use.py").read_text().splitlines()
    rejected = {lines[int(number) - 1] for number in re.findall(r"use.py:(\d+): error", said)}
    assert rejected == {line for line in lines if line.endswith("# wrong")}, said
