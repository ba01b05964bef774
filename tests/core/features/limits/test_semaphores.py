import asyncio
import collections
import contextlib
import threading
import time

import pytest
import time_machine
from temporalio import workflow
from temporalio.client import WorkflowFailureError

import tenuto
from scripts.processes import wait_until
from tenuto._features.limits.lines import ASK
from tenuto._features.limits.names import line_id
from tenuto.testing import TemporalEnv
from tests.helpers import command, enqueue_many

inside, most, entered = collections.Counter(), collections.Counter(), collections.defaultdict(list)
gates = collections.defaultdict(threading.Event)


@tenuto.activity(start_to_close_timeout=30)
async def work(key: str, name: str, seconds: float = 0) -> dict:
    entered[key].append(name)
    inside[key] += 1
    most[key] = max(most[key], inside[key])
    await asyncio.sleep(seconds)
    inside[key] -= 1
    return dict(tenuto.current_context())


@workflow.defn
class Holder:
    def __init__(self):
        self.may_leave = False

    @workflow.run
    async def run(self, key: str, limit: int, name: str) -> None:
        async with tenuto.Semaphore(key, limit):
            await work.execute(key, name)
            await workflow.wait_condition(lambda: self.may_leave)

    @workflow.signal
    def leave(self) -> None:
        self.may_leave = True


@workflow.defn
class Crowd:
    @workflow.run
    async def run(self, key: str, count: int) -> None:
        one = work.with_options(semaphore=tenuto.Semaphore(key, 4))
        await asyncio.gather(*(one.execute(key, "", 0.005) for _ in range(count)))


@tenuto.activity(start_to_close_timeout=30)
def stubborn(key: str) -> None:
    entered[key].append("began")
    assert gates[key].wait(30)
    entered[key].append("ended")


@workflow.defn(sandboxed=False)
class FailsOnceInLine:
    @workflow.run
    async def run(self, key: str) -> None:
        async with tenuto.Semaphore(key + "-before"):
            pass
        await workflow.sleep(0.01)
        asking = asyncio.create_task(self.hold(key))
        await work.execute_local(key, "asked", 1)
        if entered[key].count("asked") == 1:
            raise RuntimeError("only this once")
        await asking

    async def hold(self, key):
        async with tenuto.Semaphore(key):
            pass


@workflow.defn
class Impatient:
    @workflow.run
    async def run(self, key: str) -> None:
        async with tenuto.Semaphore(key):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stubborn.execute(key), 1)
            workflow.upsert_memo({"is leaving": True})


@pytest.fixture
def join(temporal, id):
    """Starts a holder, and returns once the line has heard of it."""
    line, names = temporal.client.get_workflow_handle(f"tenuto-semaphore:{id}"), []

    def asks():
        try:
            events = line.fetch_history().events
        except tenuto.WorkflowNotFoundError:
            return 0
        return sum(
            "ask" in each.workflow_execution_signaled_event_attributes.signal_name
            for each in events
        )

    def start(name, limit=1):
        handle = temporal.client.start_workflow(Holder.run, id, limit, name, id=f"{id}-{name}")
        names.append(name)
        wait_until(lambda: asks() >= len(names))
        return handle

    return start


def is_idle(temporal, key):
    return temporal.client.get_workflow_handle(f"tenuto-semaphore:{key}").describe().close_time


def test_jobs_keep_the_limit_and_their_own_context(temporal, id):
    job, handles = work.with_options(semaphore=tenuto.Semaphore(id, 3)), []
    for number in range(12):
        with tenuto.bind_context(request=number):
            handles.append(job.enqueue(id, "", 0.5))
    assert [each.result() for each in handles] == [{"request": number} for number in range(12)]
    assert most[id] == 3
    wait_until(lambda: is_idle(temporal, id))


def test_first_come_first_served_and_who_cancels_leaves(temporal, join, id):
    handles = {name: join(name) for name in "abcd"}
    said = command(temporal, "describe", f"{id}-c")
    assert f"waits for  the semaphore '{id}', held by {id}-a" in said
    handles["b"].cancel()
    with pytest.raises(WorkflowFailureError):
        handles["b"].result()
    handles["d"].signal(Holder.leave)
    handles["c"].signal(Holder.leave)
    wait_until(lambda: entered[id] == ["a"])
    handles["a"].cancel()
    handles["d"].result()
    assert entered[id] == ["a", "c", "d"]
    wait_until(lambda: is_idle(temporal, id))


def test_a_terminated_holder_and_a_terminated_waiter_give_way(join, id):
    first, second, third = map(join, "abc")
    wait_until(lambda: entered[id])
    third.signal(Holder.leave)
    second.terminate()
    first.terminate()
    third.result()
    assert entered[id] == ["a", "c"]


def test_where_limits_differ_the_lowest_holds(temporal, join, id):
    first, strict, last = join("a", 3), join("b", 1), join("c", 3)
    line = temporal.client.get_workflow_handle(f"tenuto-semaphore:{id}")
    assert line.query("tenuto.semaphore.holders.v1") == [first.id]
    first.signal(Holder.leave)
    wait_until(lambda: entered[id] == ["a", "b"])
    assert line.query("tenuto.semaphore.holders.v1") == [strict.id]
    strict.signal(Holder.leave)
    last.signal(Holder.leave)
    last.result()


def test_an_answer_to_a_task_that_failed_strands_nobody(temporal, id):
    temporal.client.execute_workflow(FailsOnceInLine.run, id, id=id, timeout=40)
    assert entered[id] == ["asked"] * 2


def test_a_cancellation_is_not_lost_while_it_leaves(temporal, id):
    handle = temporal.client.start_workflow(Impatient.run, id, id=id)
    wait_until(lambda: handle.describe().raw_info.memo.fields)
    handle.cancel()
    wait_until(
        lambda: (
            handle.fetch_history().events[-1].HasField("workflow_task_completed_event_attributes")
        )
    )
    gates[id].set()
    with pytest.raises(WorkflowFailureError):
        handle.result()


@pytest.mark.parametrize("count", [2, 501])
def test_a_cancelled_map_keeps_its_place_until_its_items_end(temporal, id, count):
    options = {"semaphore": tenuto.Semaphore(id)}
    handle = stubborn.with_options(**options).enqueue_many([id] * count, concurrency=1)
    wait_until(lambda: entered[id])
    handle.cancel()
    following = work.with_options(**options).enqueue(id, "next")
    with pytest.raises(tenuto.WaitTimeoutError):
        following.result(timeout=2)
    gates[id].set()
    following.result()
    assert entered[id] == ["began", "ended", "next"]
    assert wait_until(lambda: handle.describe().close_time)
    assert handle.describe().status.name == "CANCELED"


def test_the_commands_leave_a_line_alone(temporal, join, id):
    holder = join("a")
    assert "Stop the holder" in command(temporal, "terminate", f"tenuto-semaphore:{id}", status=1)
    holder.cancel()


@pytest.mark.once
def test_it_holds_while_its_line_continues_as_new(temporal, id, monkeypatch):
    monkeypatch.setattr("tenuto._features.limits.lines._LONG_HISTORY", 800)
    handles = [temporal.client.start_workflow(Crowd.run, id, 20, id=f"{id}-{n}") for n in range(7)]
    for each in handles:
        each.result(timeout=300)
    assert len(entered[id]) == 140
    assert most[id] <= 4
    query = f"WorkflowId = 'tenuto-semaphore:{id}' AND ExecutionStatus = 'ContinuedAsNew'"
    wait_until(lambda: list(temporal.client.list_workflows(query)))


def test_mistakes_are_refused():
    with pytest.raises(ValueError, match="limit must be a whole number"):
        tenuto.Semaphore("key", 0)
    with pytest.raises(ValueError, match="key must be text"):
        tenuto.Semaphore(7)
    with pytest.raises(tenuto.TenutoError, match="Only a workflow can hold"):
        asyncio.run(tenuto.Semaphore("key").__aenter__())


@pytest.mark.parametrize("is_of_many", [False, True])
def test_a_cancelled_job_keeps_its_place_when_the_next_takes_its_id(temporal, id, is_of_many):
    job, client = stubborn.with_options(id=id, semaphore=tenuto.Semaphore(id)), temporal.client
    if is_of_many:
        first = tenuto.WorkflowHandle(client.run(enqueue_many(temporal, job, [[id]], {})))
    else:
        first = client.enqueue(job, id)
    wait_until(lambda: entered[id])
    first.cancel()
    second, line = client.enqueue(job, id), client.get_workflow_handle(f"tenuto-semaphore:{id}")
    # A worker that was frozen asks for the first job's place once more.
    temporal.client.run(
        client.sdk.get_workflow_handle(line.id).signal(ASK, [id, first.run_id, 1, 1])
    )

    def has_looked_at_its_holders():
        return any(
            each.HasField("activity_task_completed_event_attributes")
            for each in line.fetch_history().events[:-3]
        )

    with time_machine.travel(time.time() + 120):  # The worker's clock is ahead of the server's.
        wait_until(has_looked_at_its_holders)
    waits = "waits for" in command(temporal, "describe", id)
    gates[id].set()
    second.result()
    assert (waits, entered[id]) == (True, ["began", "ended", "began", "ended"])


@pytest.mark.parametrize("are_of_one_app", [True, False])
def test_the_waiters_go_on_when_the_first_callers_queue_loses_its_workers(
    make_temporal, id, are_of_one_app
):
    first = make_temporal(queues={"other": {}})
    second, queue = (first, "other") if are_of_one_app else (make_temporal(), None)
    with second.worker(*filter(None, [queue])):
        with first.worker(first._application.settings.task_queue):
            holder = first.client.start_workflow(Holder.run, id, 1, "first", id=f"{id}-1")
            wait_until(lambda: entered[id])
            waiter = second.client.start_workflow(
                Holder.run, id, 1, "second", id=f"{id}-2", task_queue=queue
            )
            wait_until(lambda: "waits for" in command(second, "describe", waiter.id))
        holder.terminate()
        wait_until(lambda: "waits for" not in command(second, "describe", waiter.id), seconds=40)


def test_a_line_with_no_waiter_looks_ever_more_rarely_and_at_once_when_one_comes(make_temporal, id):
    with TemporalEnv(make_temporal()) as env:
        holder = env.client.start_workflow(Holder.run, id, 1, "first", id=id)
        for _ in range(8):
            env.advance("1d")
        events = env.client.get_workflow_handle(line_id(id)).fetch_history().events
        looks = [e for e in events if e.HasField("activity_task_scheduled_event_attributes")]
        timers = [e.timer_started_event_attributes.start_to_fire_timeout.seconds for e in events]
        assert (len(looks), [each for each in timers if each > 10]) == (4, [60, 240, 960, 3840])
        holder.terminate()
        env.client.start_workflow(Holder.run, id, 1, "second", id=f"{id}-2")
        env.advance(10)
        assert entered[id] == ["first", "second"]
