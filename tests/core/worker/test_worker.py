import asyncio
import threading
import uuid
from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.common import RetryPolicy, WorkflowIDConflictPolicy

import tenuto
from scripts.processes import free_port, wait_until
from tests.helpers import logged

BILLING = "test-worker-billing"
QUICKLY = RetryPolicy(initial_interval=timedelta(milliseconds=10))
together = threading.Barrier(3)


@tenuto.activity(start_to_close_timeout=10)
def where() -> tuple[str, bool, str]:
    return activity.info().task_queue, activity.info().is_local, threading.current_thread().name


@tenuto.activity(start_to_close_timeout=10, name="join-words")
async def join(first: str, second: str = "b", third: str = "c") -> str:
    return first + second + third


@tenuto.on_queue(BILLING)
@activity.defn
def plain_where() -> str:
    return activity.info().task_queue


@tenuto.on_queue(BILLING)
@workflow.defn
class Invoice:
    @workflow.run
    async def run(self) -> list[str]:
        return [workflow.info().task_queue, (await where.execute())[0]]


@workflow.defn
class Routed:
    @workflow.run
    async def run(self, chosen: str) -> list[str]:
        return [
            *await workflow.execute_child_workflow(Invoice.run),
            await workflow.execute_activity(
                plain_where, start_to_close_timeout=timedelta(seconds=10)
            ),
            (await where.with_options(task_queue=chosen).execute())[0],
        ]


@workflow.defn
class Calls:
    @workflow.run
    async def run(self) -> list:
        started = join.start("x")
        return [
            await join.execute("a", third="z"),
            await started,
            await join.execute_local(first="l"),
            await Greeter.greet.execute("Ada"),
            await workflow.execute_activity(
                join, "s", start_to_close_timeout=timedelta(seconds=10)
            ),
            (await where.execute_local())[1],
        ]


class Greeter:
    greeting = "Hello"

    @tenuto.activity(start_to_close_timeout=10)
    def greet(self, name: str) -> str:
        return f"{self.greeting}, {name}"


@tenuto.activity(start_to_close_timeout=20)
def meet() -> str:
    together.wait(15)
    return threading.current_thread().name


@workflow.defn
class Meeting:
    @workflow.run
    async def run(self) -> list[str]:
        return await asyncio.gather(*(meet.execute() for _ in range(9)))


@tenuto.activity(start_to_close_timeout=10, retry_policy=QUICKLY)
def flaky(count: int) -> int:
    if activity.info().attempt == 1:
        raise ConnectionError("the gateway is away")
    return activity.info().attempt


@workflow.defn
class Flaky:
    @workflow.run
    async def run(self, count: object) -> int:
        return await flaky.execute(count)


@workflow.defn
class Buggy:
    @workflow.run
    async def run(self) -> None:
        raise KeyError("a bug")


@workflow.defn
class Stranded:
    @workflow.run
    async def run(self) -> None:
        await where.with_options(task_queue="nobody-polls-this").execute()


def test_each_way_to_run_an_activity(temporal, id):
    assert temporal.client.execute_workflow(Calls.run, id=id) == [
        "abz",
        "xbc",
        "lbc",
        "Hello, Ada",
        "sbc",
        True,
    ]


async def test_work_goes_to_each_definitions_queue(temporal, make_temporal, id):
    usual, large = temporal._application.settings.task_queue, uuid.uuid4().hex
    other = make_temporal(queues={large: {"concurrency": 1}})
    async with other.worker(large):
        assert other.health().ready
        queues = await temporal.aclient.execute_workflow(Routed.run, large, id=id)
    assert queues == [BILLING, usual, BILLING, large]
    assert not other.health().ready


def test_concurrency_sizes_slots_and_threads(make_temporal, id):
    app = make_temporal(task_queue=id, concurrency=3)
    with app.worker(id):
        threads = app.client.execute_workflow(Meeting.run, id=id)
    assert 3 <= len(set(threads)) <= 6
    assert not [thread for thread in threading.enumerate() if thread.name in threads]


def test_a_failed_attempt_is_one_error_with_traceback_and_ids(temporal, id, caplog):
    handle = temporal.client.start_workflow(Flaky.run, 1, id=id)
    assert handle.result() == 2
    [record] = [record for record in caplog.records if record.exc_info]
    assert (record.levelname, type(record.exc_info[1])) == ("ERROR", ConnectionError)
    assert record.temporal_activity["workflow_run_id"] == handle.run_id
    assert all(
        part in record.getMessage() for part in ("flaky", id, "attempt 1", "will be retried")
    )


def test_a_failed_workflow_task_is_an_error_with_traceback_and_ids(temporal, id, caplog):
    handle = temporal.client.start_workflow(Buggy.run, id=id)
    record = logged(caplog, id)
    assert isinstance(record.exc_info[1], KeyError)
    assert 'raise KeyError("a bug")' in caplog.text
    assert record.temporal_workflow["run_id"] == handle.run_id
    warners = {each.name for each in caplog.records if each.levelname == "WARNING"}
    assert warners <= {"temporalio.core"}  # Its line comes from a native thread, sooner or later.
    wait_until(lambda: handle.describe().raw_description.pending_workflow_task.attempt > 1)
    with pytest.raises(tenuto.WaitTimeoutError, match="Its code keeps failing"):
        handle.result(timeout=0.5)
    handle.terminate()


def test_a_wait_names_the_activity_queue_that_nobody_polls(temporal, id):
    handle = temporal.client.start_workflow(Stranded.run, id=id)
    wait_until(lambda: handle.describe().raw_description.pending_activities)
    joining = WorkflowIDConflictPolicy.USE_EXISTING
    with pytest.raises(
        tenuto.WaitTimeoutError, match="where is waiting. No worker polls .*nobody-polls-this"
    ):
        temporal.client.execute_workflow(
            Stranded.run, id=id, id_conflict_policy=joining, timeout=0.2
        )


def test_changed_code_is_an_error_with_ids(make_temporal, package, id, caplog):
    source = """
        from temporalio import workflow

        @workflow.defn
        class Changing:
            @workflow.run
            async def run(self) -> None:
                %s
                await workflow.wait_condition(lambda: False)

            @workflow.update
            def ping(self) -> None: ...
    """
    before, after = (
        make_temporal(task_queue=id, modules=package({"flows.py": source % line}))
        for line in ("await workflow.sleep(3600)", "pass")
    )
    with before.worker():
        handle = before.client.start_workflow("Changing", id=id)
        handle.execute_update("ping")
    with after.worker():
        handle.signal("__wake")
        assert isinstance(logged(caplog, id).exc_info[1], workflow.NondeterminismError)
        handle.terminate()


def test_a_queue_that_has_nothing(make_temporal):
    with pytest.raises(tenuto.UnknownNameError, match=f"The queues are: mine, {BILLING}"):
        make_temporal(task_queue="mine").worker("other").__enter__()


def test_an_app_that_defines_nothing(make_temporal):
    with pytest.raises(tenuto.ConfigurationError, match="Modules searched: json"):
        make_temporal(modules="json.decoder").worker().__enter__()


def test_a_block_does_not_wait_for_a_server_that_is_down(make_temporal):
    with pytest.raises(tenuto.UnavailableError, match="connection refused"):
        make_temporal(address=f"127.0.0.1:{free_port()}").worker().__enter__()


def test_an_activity_is_also_the_plain_function():
    assert asyncio.run(join("a")) == "abc"
    assert Greeter().greet("Ada") == "Hello, Ada"
    assert (join.__name__, join.__module__) == ("join", __name__)
    with pytest.raises(tenuto.TenutoError, match="Only a workflow can execute join"):
        join.execute("a")
