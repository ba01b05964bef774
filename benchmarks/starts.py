"""What a view pays."""

import asyncio
import os
import threading
import time
from unittest.mock import patch

from asgiref.sync import async_to_sync
from django.db import connection, transaction
from temporalio.client import Client

from benchmarks import sdk_worker
from benchmarks.app.flows import Steps
from benchmarks.app.injected import step
from benchmarks.measuring import atimed, interleave, new_id, show_ratio, timed
from tenuto._features.outbox.delivery import Delivery
from tenuto_django import temporal


def sdk_start(runner):
    sdk = runner.run(Client.connect(os.environ["TEMPORAL_ADDRESS"]))
    return lambda: runner.run(
        atimed(sdk.start_workflow(Steps.run, 1, id=new_id(), task_queue="default"))
    )


def start():
    from django_temporalio.client import init_client

    async def with_the_peer():
        await (await init_client()).start_workflow(Steps.run, 1, id=new_id(), task_queue="default")

    with asyncio.Runner() as runner:
        found = interleave(
            {
                "sdk": sdk_start(runner),
                "blocking": lambda: timed(
                    lambda: temporal.client.start_workflow(Steps.run, 1, id=new_id())
                ),
                "async": lambda: runner.run(
                    atimed(temporal.aclient.start_workflow(Steps.run, 1, id=new_id()))
                ),
                "peer": lambda: timed(async_to_sync(with_the_peer)),
            },
            rounds=7,
            repeats=150,
        )
    show_ratio("start from a blocking view", found["blocking"], found["sdk"])
    show_ratio("  django-temporalio", found["peer"], found["sdk"])
    show_ratio("start from an async view", found["async"], found["sdk"])


def outbox():
    connection.cursor().execute("CREATE TABLE IF NOT EXISTS orders (id serial)")
    accepted, delays, send = threading.Event(), [], Delivery.send

    async def noting_send(delivery):
        outcome = await send(delivery)
        delays.append(time.perf_counter())
        accepted.set()
        return outcome

    def order(with_start):
        with transaction.atomic():
            connection.cursor().execute("INSERT INTO orders DEFAULT VALUES")
            if with_start:
                temporal.outbox().start_workflow(Steps.run, 1, id=new_id())

    def through_the_outbox():
        """Returns the transaction's time, and the time from its commit to the server's reply."""
        accepted.clear()
        seconds, committed = timed(lambda: order(True)), time.perf_counter()
        accepted.wait()
        time.sleep(0.005)  # The sender deletes the row, which must not slow the next contender.
        return seconds, delays[-1] - committed

    with asyncio.Runner() as runner, patch.object(Delivery, "send", noting_send):
        found = interleave(
            {
                "sdk": sdk_start(runner),
                "bare": lambda: timed(lambda: order(False)),
                "with": lambda: through_the_outbox()[0],
                "delay": lambda: through_the_outbox()[1],
            },
            rounds=7,
            repeats=80,
        )
    added = [
        with_start - bare for with_start, bare in zip(found["with"], found["bare"], strict=True)
    ]
    show_ratio("time that an outbox start adds to a transaction", added, found["sdk"])
    show_ratio("commit to workflow started, through the outbox", found["delay"], found["sdk"])


def inside():
    with asyncio.Runner() as runner:
        sdk = runner.run(Client.connect(os.environ["TEMPORAL_ADDRESS"]))

        async def start_both():
            return await sdk_worker.build(
                sdk, "sdk-inside"
            ).__aenter__(), await temporal.worker().__aenter__()

        workers = runner.run(start_both())

        def with_the_sdk(steps):
            return sdk.execute_workflow(Steps.run, steps, id=new_id(), task_queue="sdk-inside")

        def as_a_workflow(steps):
            return temporal.aclient.execute_workflow(Steps.run, steps, id=new_id())

        async def as_a_job(number):
            await (await temporal.aclient.enqueue(step, number)).result()

        for what, steps, call in (
            ("a workflow with no activity", 0, as_a_workflow),
            ("a workflow with one", 1, as_a_workflow),
            ("a job", 1, as_a_job),
        ):
            contenders = {
                name: lambda run=run, n=steps: runner.run(atimed(run(n)))
                for name, run in (("sdk", with_the_sdk), ("tenuto", call))
            }
            found = interleave(contenders, rounds=5, repeats=40)
            show_ratio(f"worker inside, {what}", found["tenuto"], found["sdk"])
        for worker in workers:
            runner.run(worker.__aexit__(None, None, None))
