"""What a worker process costs. Each contender has a process and a queue of its own."""

import asyncio
import sys
from contextlib import ExitStack
from functools import partial

import psutil

import tenuto
from benchmarks.measuring import interleave, new_id, show, show_ratio, timed
from scripts.processes import Process
from tenuto_django import temporal

MIB = 1024 * 1024
COMMANDS = {
    "tenuto": ("-m", "django", "runworker"),
    "unwatched": ("-m", "benchmarks.unwatched_worker"),
    "sdk": ("-m", "benchmarks.sdk_worker"),
    "unsandboxed": ("-m", "benchmarks.sdk_worker", "unsandboxed"),
}


class Contender:
    def __init__(self, stack, kind, **env):
        self.queue = new_id()
        process = Process(
            sys.executable, *COMMANDS[kind], env={"TEMPORAL_TASK_QUEUE": self.queue, **env}
        )
        self.usage = psutil.Process(stack.enter_context(process).wait_for("is ready").pid)
        self._context = {"request_id": new_id()} if kind == "tenuto" else {}

    def cpu(self):
        return sum(self.usage.cpu_times()[:2])

    def memory(self):
        return self.usage.memory_info().rss / MIB

    def execute(self, times, name, *args, at_once=20):
        def call(_):
            return temporal.aclient.execute_workflow(
                name, *args, id=new_id(), task_queue=self.queue, timeout=None
            )

        with tenuto.bind_context(**self._context):
            return each(call, range(times), at_once)


def each(call, items, at_once=20):
    async def run():
        slots = asyncio.Semaphore(at_once)

        async def one(item):
            async with slots:
                return await call(item)

        return await asyncio.gather(*map(one, items))

    return asyncio.run(run())


def throughput():
    count = 120
    with ExitStack() as stack:
        workers = {kind: Contender(stack, kind) for kind in COMMANDS}
        cpu = {kind: [] for kind in workers}

        def rate(kind):
            before = workers[kind].cpu()
            seconds = timed(lambda: workers[kind].execute(count, "Steps", 3))
            cpu[kind].append((workers[kind].cpu() - before) / count)
            return count / seconds

        rates = interleave({kind: partial(rate, kind) for kind in workers}, rounds=7)
    show_ratio("three-activity workflows a second", rates["tenuto"], rates["sdk"], ("/s", 1))
    show_ratio(
        "worker CPU a workflow, against no sandbox",
        cpu["tenuto"][1:],
        cpu["unsandboxed"][1:],
    )
    show_ratio("  the SDK's default sandbox", cpu["sdk"][1:], cpu["unsandboxed"][1:])
    show_ratio("  against not checking helpers", cpu["tenuto"][1:], cpu["unwatched"][1:])


def orm():
    with ExitStack() as stack:
        workers = {kind: Contender(stack, kind) for kind in ("sdk", "tenuto")}
        workers["pooled"] = Contender(stack, "tenuto", BENCH_POOL="yes")

        def run(kind):
            return timed(lambda: workers[kind].execute(1, "Fan", "query", 32))

        found = interleave({kind: partial(run, kind) for kind in workers}, rounds=7)
    show_ratio("32 async ORM activities: times faster", found["sdk"], found["tenuto"])
    show_ratio("  with Django's pool of connections", found["sdk"], found["pooled"])


def _hold_open(count):
    with ExitStack() as stack:
        worker = Contender(stack, "tenuto", BENCH_CACHE=str(count + 100))
        worker.execute(100, "Steps", 0)
        cpu, memory, client = worker.cpu(), worker.memory(), temporal.aclient

        async def open_one(number):
            handle = await client.start_workflow(
                "WaitingAlone", number, id=new_id(), task_queue=worker.queue
            )
            await handle.query("__temporal_workflow_metadata", timeout=None)  # Now it is cached.
            return handle

        async def end(handle):
            await handle.signal("release")
            return await handle.result(timeout=120)

        handles = each(open_one, range(count))
        held = worker.memory()
        lost = sum(result != number for number, result in enumerate(each(end, handles)))
        return (
            max(held, worker.memory()),
            lost,
            (worker.cpu() - cpu) / count,
            (held - memory) / count,
        )


def open_workflows():
    few, many = _hold_open(1000), _hold_open(10_000)
    show("10,000 open workflows, all cached", f"{many[0]:.0f} MiB, {many[1]} lost")
    show_ratio("  CPU a workflow, against 1,000", [many[2]], [few[2]])
    show_ratio("  memory a workflow, against 1,000", [many[3]], [few[3]], ("KiB", 1024))


def growth():
    with ExitStack() as stack:
        worker = Contender(stack, "tenuto")
        worker.execute(100, "Fan", "step", 20, at_once=4)
        early = worker.memory()
        worker.execute(900, "Fan", "step", 20, at_once=4)
        show_ratio(
            "memory at activity 20,000, against 2,000",
            [worker.memory()],
            [early],
            ("MiB", 1),
        )
