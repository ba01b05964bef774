import base64
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, CancelledError

import tenuto
from scripts.processes import wait_until
from scripts.servers import TemporalServer
from tests.helpers import Blocking, command, enqueue_many

QUICK = RetryPolicy(timedelta(milliseconds=10), 1)
gates, seen = {}, {}


@tenuto.activity(start_to_close_timeout=10)
def price(amount: Decimal, ways: int = 2, *, currency: str = "EUR") -> tuple[Decimal, str, dict]:
    return amount / ways, currency, dict(tenuto.current_context())


@tenuto.activity(start_to_close_timeout=30)
def note(key: str, value: int) -> int:
    seen.setdefault(key, []).append(value)
    if key in gates:
        assert gates[key].wait(20)
    if value < 0 and len(seen[key]) == 1:
        raise ApplicationError("not this time", non_retryable=True)
    return value


@tenuto.activity(start_to_close_timeout=10, max_attempts=3, retry_on=OSError, retry_policy=QUICK)
async def fail(key: str, kind: str) -> None:
    seen.setdefault(key, []).append(activity.info().attempt)
    raise {"reset": ConnectionResetError, "key": KeyError}[kind]("no")


@tenuto.activity(start_to_close_timeout=0.3, retry_on=OSError, retry_policy=QUICK)
def slow_at_first(key: str) -> int:
    if activity.info().attempt == 1:
        activity.wait_for_cancelled_sync(10)
        raise KeyError("too late to matter")
    return activity.info().attempt


@tenuto.activity(start_to_close_timeout=10)
def enqueue_another(key: str) -> str:
    return note.enqueue(key, 1).id


@workflow.defn
class Waiting:
    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)


@workflow.defn
class ByKeyword:
    @workflow.run
    async def run(self) -> str:
        return (await price.execute(Decimal(1), currency="CHF"))[1]


@pytest.fixture(params=["blocking", "async"])
def client(request, temporal):
    return temporal.client if request.param == "blocking" else Blocking(temporal.aclient)


def test_a_job_has_its_types_its_keywords_and_the_context(client):
    with tenuto.bind_context(tenant="acme"):
        handle = client.enqueue(price, Decimal(3), currency="USD")
    assert handle.result() == (Decimal("1.5"), "USD", {"tenant": "acme"})
    assert handle.id.startswith("price-")
    assert handle.describe().workflow_type == "job:price"


def test_a_workflow_can_pass_keywords_too(temporal, id):
    assert temporal.client.execute_workflow(ByKeyword.run, id=id) == "CHF"


def test_mistakes_are_refused_at_the_call(client):
    with pytest.raises(TypeError, match="unexpected keyword argument 'curency'"):
        client.enqueue(price, Decimal(3), curency="USD")
    with pytest.raises(TypeError, match="argument 3 must be str"):
        client.enqueue(price, Decimal(3), currency=[])
    with pytest.raises(TypeError, match="debounce needs an id"):
        client.enqueue(price.with_options(debounce=1), Decimal(3))
    with pytest.raises(TypeError, match="only one of start_delay"):
        client.enqueue(price.with_options(id="a", debounce=1, start_delay=1), Decimal(3))
    with pytest.raises(ValueError, match="start_at needs a time zone"):
        price.with_options(start_at=datetime(2030, 1, 1))
    with pytest.raises(TypeError, match="Use max_attempts="):
        price.with_options(max_retries=3)
    with pytest.raises(TypeError, match="Use start_delay="):
        price.with_options(countdown=3)
    with pytest.raises(AttributeError, match=r"Use price.enqueue\("):
        price.delay(3)


def test_a_queue_that_no_worker_serves_is_refused(client):
    with pytest.raises(tenuto.UnknownNameError, match="serves the queue 'typo'"):
        client.enqueue(price.with_options(task_queue="typo"), Decimal(3))


def test_an_id_that_waits_or_runs_gives_the_same_job(temporal, id):
    gates[id], job = threading.Event(), note.with_options(id=id)
    with ThreadPoolExecutor(8) as threads:
        handles = list(threads.map(lambda _: temporal.client.enqueue(job, id, 1), range(8)))
    late = temporal.client.enqueue(job, id, 2)
    gates[id].set()
    assert [each.result() for each in [*handles, late]] == [1] * 9
    assert temporal.client.enqueue(job, id, 3).result() == 3
    assert seen[id] == [1, 3]


def test_the_id_of_another_workflow_is_refused(temporal, id):
    temporal.client.start_workflow(Waiting.run, id=id)
    with pytest.raises(tenuto.TenutoError, match="is the id of an open Waiting"):
        temporal.client.enqueue(note.with_options(id=id), id, 1)


def test_a_refused_debounce_changes_nothing(temporal, id):
    gates[id] = threading.Event()  # The delay alone may run out before the refusal.
    waiting = temporal.client.enqueue(note.with_options(id=id, start_delay=1), id, 7)
    with pytest.raises(tenuto.TenutoError, match="is the id of an open job:note"):
        temporal.client.enqueue(fail.with_options(id=id, debounce=0), id, "key")
    gates[id].set()
    assert waiting.result() == 7


def test_one_call_and_many_items_never_share_an_id(temporal, id):
    def many(own):
        return temporal.client.run(enqueue_many(temporal, own, [[id], [7]], {}))

    gates[id] = threading.Event()  # The delay alone may run out before the refusals.
    one, of_many = (note.with_options(id=f"{id}-{n}", start_delay=1) for n in ("one", "many"))
    temporal.client.enqueue(one, id, 7), many(of_many), many(of_many)
    with pytest.raises(tenuto.TenutoError, match="job of one call"):
        many(one)
    for job in (of_many, note.with_options(id=f"{id}-many", debounce=0)):
        with pytest.raises(tenuto.TenutoError, match="job of many items"):
            temporal.client.enqueue(job, id, 99)
    gates[id].set()
    assert temporal.client.get_workflow_handle(f"{id}-many").result() == [7]


@pytest.mark.parametrize("option", ["debounce", "start_delay", "start_at"])
def test_a_wait_that_no_timer_can_hold_is_refused(temporal, id, option):
    far = datetime.max.replace(tzinfo=UTC) if option == "start_at" else timedelta.max
    with pytest.raises(ValueError, match="100 years"):
        temporal.client.enqueue(note.with_options(id=id, **{option: far}), id, 1)


def test_a_delayed_job_waits_and_can_be_cancelled(temporal, id):
    due = datetime.now(UTC) + timedelta(seconds=1)
    soon = temporal.client.enqueue(note.with_options(start_at=due), id, 1)
    late = temporal.client.enqueue(note.with_options(start_delay=600), id, 2)
    assert soon.result() == 1
    assert soon.describe().close_time >= due
    late.cancel()
    with pytest.raises(WorkflowFailureError) as failure:
        late.result()
    assert isinstance(failure.value.cause, CancelledError)
    assert seen[id] == [1]


@pytest.mark.parametrize("how", ["plain", "debounced", "many"])
@pytest.mark.parametrize("has_a_worker", [True, False])
def test_a_cancelled_job_gives_its_id_to_the_next(make_temporal, id, how, has_a_worker):
    app, job = make_temporal(), note.with_options(id=id)
    with app.worker() if has_a_worker else nullcontext():
        app.client.enqueue(job.with_options(start_delay=600), id, 1).cancel()
        if how == "many":
            keys = [os.urandom(400_000).hex()] * 2
            handle = app.client.run(enqueue_many(app, job, [keys, [2, 2]], {}))
        else:
            timing = {"debounce": 0.1} if how == "debounced" else {}
            handle = app.client.enqueue(job.with_options(**timing), id, 2)
    with app.worker():
        assert app.client.get_workflow_handle(handle.id).result() in (2, [2, 2])


@pytest.mark.parametrize("first", [{"debounce": 600}, {"start_delay": 600}])
def test_a_debounced_call_can_shorten_the_wait(temporal, id, first):
    handle = temporal.client.enqueue(note.with_options(id=id, **first), id, 1)
    wait_until(lambda: len(handle.fetch_history().events) >= 5)
    assert temporal.client.enqueue(note.with_options(id=id, debounce=0.1), id, 2).result() == 2


def test_a_debounced_call_that_arrives_while_it_runs_leads_to_one_more_run(temporal, id):
    gates[id], job = threading.Event(), note.with_options(id=id, debounce=0.1)
    temporal.client.enqueue(job, id, 1)
    wait_until(lambda: seen.get(id))
    handles = [temporal.client.enqueue(job, id, value) for value in (2, 3, 4)]
    gates[id].set()
    assert handles[0].result() == 4
    assert seen[id] == [1, 4]


@pytest.mark.parametrize(
    ("kind", "options", "attempts"),
    [
        ("reset", {}, 3),
        ("key", {}, 1),
        ("reset", {"max_attempts": 2}, 2),
        ("key", {"retry_on": LookupError}, 3),
        ("reset", {"retry_on": (LookupError,)}, 1),
    ],
)
def test_retries(temporal, id, kind, options, attempts):
    with pytest.raises(WorkflowFailureError):
        temporal.client.enqueue(fail.with_options(**options), id, kind).result()
    assert seen[id] == [*range(1, attempts + 1)]


def test_a_call_can_clear_a_declared_option(temporal, id):
    handle = temporal.client.enqueue(
        slow_at_first.with_options(start_to_close_timeout=None, schedule_to_close_timeout=9), id
    )
    [scheduled] = wait_until(
        lambda: [
            each
            for each in handle.fetch_history().events
            if each.HasField("activity_task_scheduled_event_attributes")
        ]
    )
    assert scheduled.activity_task_scheduled_event_attributes.start_to_close_timeout.seconds == 9


def test_retry_on_still_retries_a_timeout(temporal, id):
    assert temporal.client.enqueue(slow_at_first, id).result() >= 2


def test_an_attempt_enqueues_with_its_own_app(temporal, make_temporal, id):
    another = make_temporal()
    inner = temporal.client.enqueue(enqueue_another, id).result()
    assert temporal.client.get_workflow_handle(inner).result() == 1
    with pytest.raises(tenuto.ConfigurationError, match=r"temporal.client.enqueue\(note"):
        note.enqueue(id, 2)
    del another


def test_defaults_make_the_bare_decorator_enough(make_temporal, package):
    source = """
        import tenuto
        from temporalio import activity, workflow

        @tenuto.activity
        def bare() -> tuple[float, int]:
            info = activity.info()
            return info.start_to_close_timeout.total_seconds(), info.retry_policy.maximum_attempts

        @workflow.defn
        class Bare:
            @workflow.run
            async def run(self) -> tuple[float, int]:
                return await bare.with_options(max_attempts=2).execute()
    """
    name = package({"jobs.py": source})
    said = command(make_temporal(modules=name), "check", status=1)
    assert "bare needs start_to_close_timeout" in said
    app = make_temporal(
        modules=name, activity_defaults={"start_to_close_timeout": 7, "max_attempts": 4}
    )
    with app.worker():
        assert "Its result: [7.0,4]" in command(app, "start", "bare", "--wait", "20")
        assert "Its result: [7.0,2]" in command(app, "start", "Bare", "--wait", "20")


def test_defaults_can_be_typed_as_json(make_temporal):
    policy = {"initial_interval": "0.01", "maximum_attempts": 2}
    typed = {"HEARTBEAT_TIMEOUT": "9", "retry_on": "ConnectionError", "retry_policy": policy}
    app = make_temporal(activity_defaults=json.dumps(typed | {"max_attempts": "3"}))
    assert app._application.registry.activity_defaults == {
        "heartbeat_timeout": timedelta(seconds=9),
        "retry_on": (ConnectionError,),
        "retry_policy": RetryPolicy(timedelta(seconds=0.01), maximum_attempts=2),
        "max_attempts": 3,
    }


def test_it_needs_no_standalone_activities(make_temporal):
    with TemporalServer("--dynamic-config-value=activity.enableStandalone=false") as older:
        app = make_temporal(address=older.address)
        with app.worker():
            handle = app.client.enqueue(note, "older", 1)
            assert handle.result() == 1
        wait_until(lambda: handle.id in command(app, "list"))
        assert "not found" in command(app, "describe", "nothing", status=1)


def test_a_schedule_takes_an_activity(make_temporal, package, id):
    source = f"""
        import tenuto
        from temporalio import activity

        @tenuto.activity(start_to_close_timeout=10)
        def tick(word: str) -> str:
            return f"{{word}} {{activity.info().retry_policy.maximum_attempts}}"

        tenuto.schedule({id!r}, tick.with_options(max_attempts=6), "hello", every="900d")
    """
    keys = {"a": base64.b64encode(os.urandom(32)).decode()}
    app = make_temporal(modules=package({"jobs.py": source}), encryption_keys=keys)
    assert id in command(app, "schedules", "apply")
    assert id not in command(app, "schedules", "plan")
    schedule = app.client.sdk.get_schedule_handle(id)
    with app.worker():
        app.client.run(schedule.trigger())
        [run] = wait_until(lambda: app.client.run(schedule.describe()).info.recent_actions)
        assert app.client.get_workflow_handle(run.action.workflow_id).result() == "hello 6"
    changed = package({"jobs.py": source.replace("=6", "=7")})
    queue = app._application.settings.task_queue
    app = make_temporal(modules=changed, encryption_keys=keys, task_queue=queue)
    assert "options" in command(app, "schedules", "plan")
    app.client.run(schedule.delete())


class TestCommands:
    def start(self, temporal, kind, id, value):
        if kind == "job":
            return temporal.client.enqueue(note.with_options(id=id), id, value)
        return temporal.client.start_activity(note, id, value, id=id)

    def has_failed(self, temporal, id):
        return (
            json.loads(command(temporal, "describe", id, "--json"))["summary"]["status"] == "failed"
        )

    def test_start(self, temporal, id):
        said = command(temporal, "start", "price", "3", "3", '"USD"', "--id", id, "--wait", "20")
        assert 'Its result: ["1","USD",{}]' in said
        assert "'price'?" in command(temporal, "start", "prize", status=1)

    @pytest.mark.parametrize("kind", ["job", "standalone"])
    def test_list_describe_and_retry(self, temporal, kind, id):
        self.start(temporal, kind, id, -1)
        wait_until(lambda: self.has_failed(temporal, id))
        said = command(temporal, "describe", id)
        assert "not this time" in said
        assert f'["{id}",-1]' in said
        query = f"TaskQueue STARTS_WITH '{temporal._application.settings.task_queue}'"
        wait_until(lambda: id in command(temporal, "list", "--query", query))
        assert command(temporal, "retry", id) == f"Enqueued {id} again.\n"
        wait_until(lambda: "status     completed" in command(temporal, "describe", id))
        assert seen[id] == [-1, -1]
        assert "has not failed: it is completed" in command(temporal, "retry", id, status=1)

    @pytest.mark.parametrize("kind", ["job", "standalone"])
    @pytest.mark.parametrize(
        ("verb", "status"), [("cancel", "canceled"), ("terminate", "terminated")]
    )
    def test_stopping(self, make_temporal, temporal, kind, verb, status, id):
        if kind == "job":
            temporal.client.enqueue(note.with_options(id=id, start_delay=600), id, 1)
        else:
            self.start(make_temporal(), kind, id, 1)
            assert "No worker polls" in command(temporal, "describe", id)
        command(temporal, verb, id)
        wait_until(lambda: f"status     {status}" in command(temporal, "describe", id))
        assert "has already closed" in command(temporal, verb, id, status=1)

    def test_a_retry_has_the_last_arguments_and_the_context_and_no_delay(self, make_temporal, id):
        app = make_temporal(encryption_keys={"a": base64.b64encode(os.urandom(32)).decode()})
        job = price.with_options(id=id, debounce=600)
        for tenant, amount in (("first", 2), ("last", 4)):
            with tenuto.bind_context(tenant=tenant):
                app.client.enqueue(job, Decimal(amount))
        command(app, "terminate", id)
        command(app, "retry", id)
        with app.worker():
            assert app.client.get_workflow_handle(id).result() == (2, "EUR", {"tenant": "last"})

    def test_retrying_many_asks_first(self, temporal, id, monkeypatch, tmp_path):
        ids = [f"{id}-{number}" for number in range(12)]
        for each in ids:
            self.start(temporal, "job", each, -1)
        self.start(temporal, "job", f"{id}-fine", 1).result()
        query = f"WorkflowId STARTS_WITH '{id}'"
        wait_until(lambda: command(temporal, "list", "--query", query).count("failed") == 12)
        (tmp_path / "answers").write_text("n\ny\n")
        with (tmp_path / "answers").open() as answers:
            monkeypatch.setattr("sys.stdin", answers)
            assert "Retry 12 failed jobs?" in command(temporal, "retry", "--query", query, status=1)
            assert all(seen[each] == [-1] for each in ids)
            assert "Enqueued 12 jobs again" in command(temporal, "retry", "--query", query)
        assert [temporal.client.get_workflow_handle(each).result() for each in ids] == [-1] * 12
        assert "Enqueued 0 jobs" in command(temporal, "retry", "--query", query, "--yes")

    def test_an_unknown_id_and_a_terminated_workflow_are_refused(self, temporal, id):
        assert "No job has the id" in command(temporal, "retry", id, status=1)
        temporal.client.start_workflow(Waiting.run, id=id).terminate()
        assert "can't go on from its failed step" in command(temporal, "retry", id, status=1)


def test_a_job_that_starts_eagerly_gets_its_first_task(temporal, id):
    (job := temporal.client.enqueue(note, id, 1)).result()
    assert "WORKFLOW_TASK_TIMED_OUT" not in job.fetch_history().to_json()
