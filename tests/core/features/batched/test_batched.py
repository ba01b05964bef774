import asyncio
import base64
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal

import pytest
from sqlalchemy import create_engine
from temporalio import activity

import tenuto
from scripts.processes import wait_until
from tenuto._features.batched.running import _JobsBatch
from tenuto._features.outbox.quick_send import finish_sending
from tenuto.sqlalchemy import metadata
from tenuto.testing import TemporalEnv, started
from tests.helpers import answer, command, failed_jobs, replay

seen = defaultdict(list)
release = threading.Event()
left_over = ContextVar("left_over", default=None)
KEY = {"one": base64.b64encode(b"k" * 32).decode()}


class Recording(tenuto.Hooks):
    def enqueued(self, job):
        seen["enqueued"].append(job.id)

    @contextmanager
    def attempt(self, job):
        seen["attempt"].append((job.id, job.attempt))
        yield

    def ended(self, job):
        what = job.arguments.get("what")
        seen["left over"].append(left_over.get())
        left_over.set(what)
        if what == "upsets a hook" and not seen["upset"]:
            seen["upset"].append(job.id)
            raise ConnectionError
        seen["ended"].append((job.id, what, job.state, job.attempt))
        seen["tenants"].append(tenuto.current_context().get("tenant"))


@tenuto.activity(start_to_close_timeout=20)
def tell_support(job: tenuto.Job) -> None:
    seen["support"].append((job.arguments["what"], job.error))


@tenuto.activity(
    start_to_close_timeout=20, max_attempts=3, non_retryable=KeyError, on_failure=tell_support
)
def do(what: str, price: Decimal = Decimal(0)) -> None:
    attempt, tenant = activity.info().attempt, tenuto.current_context().get("tenant")
    seen[what].append((attempt, tenuto.idempotency_key(), tenant, price))
    if what == "always fails" or (what == "fails once" and attempt == 1):
        raise ConnectionError("no route")
    if what == "is final":
        raise KeyError("gone")
    if what == "waits":
        while not (release.wait(0.01) or activity.is_cancelled()):
            pass
        if not release.is_set():
            raise asyncio.CancelledError


@tenuto.activity(start_to_close_timeout=20)
async def do_async(what: str) -> None:
    seen[what].append(tenuto.current_context().get("tenant"))


@tenuto.activity(start_to_close_timeout=20, rate_limit=5)
def limited() -> None:
    pass


@pytest.fixture
def make(make_temporal, tmp_path):
    seen.clear()
    release.clear()
    metadata.create_all(engine := create_engine(f"sqlite:///{tmp_path}/app.db"))
    yield lambda **settings: make_temporal(database=engine, hooks=[Recording], **settings)
    finish_sending()
    engine.dispose()


def enqueue(app, job, *whats):
    for what in whats:
        app.client.enqueue(job.batched(size=len(whats), wait=30), what)


def endings(count):
    wait_until(lambda: len(seen["ended"]) >= count, lambda: str(seen))
    return sorted(each[1:] for each in seen["ended"])


def the_batch(app):
    query = f"TaskQueue STARTS_WITH '{app._application.settings.task_queue}'"
    runs = wait_until(lambda: [r for r in app.client.list_workflows(query) if "-batch-" in r.id])
    return app.client.get_workflow_handle(runs[0].id)


def test_each_job_has_its_own_context_key_and_hooks(make, caplog):
    app, job = make(), do.batched(size=3, wait=30)
    caplog.set_level("INFO", "tenuto.job")
    for tenant, what in (("acme", "a"), ("globex", "upsets a hook"), (None, "c")):
        with tenuto.bind_context(tenant=tenant):
            app.client.enqueue(job, price=Decimal("1.10"), what=what)
    with app.worker():
        the_batch(app).result(timeout=30)
    ids = seen["enqueued"]
    assert [each[0] for each in seen["ended"]] == [ids[0], ids[2], ids[1]]
    assert {each[2:] for each in seen["ended"]} == {("completed", 1)}
    assert (seen["attempt"], seen["tenants"]) == ([(id, 1) for id in ids], ["acme", None, "globex"])
    calls = [call for what in ("a", "upsets a hook", "c") for call in seen[what]]
    assert [call[2:] for call in calls] == [(t, Decimal("1.10")) for t in ("acme", "globex", None)]
    assert len({call[1] for call in calls}) == 3
    assert set(seen["left over"]) == {None}
    assert "3 completed, 0 went on as jobs, 0 were cancelled" in caplog.text
    replay(app, the_batch(app).id)


@pytest.mark.parametrize("settings", [{}, {"encryption_keys": KEY}], ids=["plain", "encrypted"])
def test_a_job_that_fails_goes_on_alone_with_its_key_and_its_attempts(make, settings):
    app = make(**settings)
    with tenuto.bind_context(tenant="acme"):
        enqueue(app, do, "always fails", "fails once", "is final", "works")
    with app.worker():
        assert endings(4) == [
            ("always fails", "failed", 3),
            ("fails once", "completed", 2),
            ("is final", "failed", 1),
            ("works", "completed", 1),
        ]
        assert {each["cause"].partition(" (at")[0] for each in failed_jobs(app, 2)} == {
            "ConnectionError: no route",
            "KeyError: 'gone'",
        }
        wait_until(lambda: len(seen["support"]) == 2)
        assert [each[0] for each in seen["always fails"]] == [1, 2, 3]
        assert len({each[1:] for each in seen["always fails"]}) == 1
        assert max(Counter(seen["attempt"]).values()) == 1
        command(app, "retry", seen["enqueued"][2])
        wait_until(lambda: len(seen["is final"]) == 2)
        assert seen["is final"][0] == seen["is final"][1]
        replay(app, seen["enqueued"][1])
    history = the_batch(app).fetch_history().events[0].SerializeToString()
    assert (b"binary/plain" in history) == (not settings)


def test_a_failure_is_saved_before_its_job_is_sent_and_outlasts_an_outage(make, monkeypatch):
    send, saved = _JobsBatch._send, []

    async def send_at_the_second_try(batch, *args):
        run = await app.aclient.get_workflow_handle(activity.info().workflow_id).describe()
        details = run.raw_description.pending_activities[0].heartbeat_details.payloads
        saved.append([each.data for each in details[1:2]])
        if len(saved) == 1:
            raise ConnectionError
        return await send(batch, *args)

    monkeypatch.setattr(_JobsBatch, "_send", send_at_the_second_try)
    enqueue(app := make(), do, "is final")
    with app.worker():
        assert endings(1) == [("is final", "failed", 1)]
    assert (saved, len(seen["is final"])) == ([[b"1"], [b"1"]], 1)


def test_a_job_that_outlives_its_timeout_or_expires_holds_up_no_other(make, caplog):
    caplog.set_level("DEBUG", "tenuto.activity")
    app, whats = make(), {"waits": {"start_to_close_timeout": 0.2}, "late": {"expires": 0.001}}
    for what in ("waits", "late", "works"):
        job = do.batched(size=3, wait=30).with_options(max_attempts=1, **whats.get(what, {}))
        app.client.enqueue(job, what)
    with app.worker():
        assert [each[:2] for each in endings(3)] == [
            ("late", "expired"),
            ("waits", "failed"),
            ("works", "completed"),
        ]
    assert (len(seen["waits"]), seen["late"]) == (1, [])
    assert f"(id {seen['enqueued'][1]}) failed on attempt" not in caplog.text


def test_cancelling_a_batch_tells_the_hooks_which_jobs_have_run(make):
    app = make()
    enqueue(app, do, "first", "waits", "last")
    with app.worker():
        wait_until(lambda: seen["waits"])
        batch = the_batch(app)
        command(app, "cancel", "--type", "do", "--yes")
        assert [each[:2] for each in endings(3)] == [
            ("first", "completed"),
            ("last", "cancelled"),
            ("waits", "cancelled"),
        ]
        wait_until(lambda: batch.describe().status.name == "CANCELED")
    assert "is a batch" in command(app, "retry", batch.id, status=1)
    replay(app, batch.id)


def test_a_pause_holds_a_batch(make):
    app = make()
    command(app, "pause", "do")
    enqueue(app, do, "a", "b")
    with app.worker():
        wait_until(lambda: "paused" in str(answer(app, "describe", the_batch(app).id)))
        assert seen["attempt"] == []
        wait_until(lambda: app.client.count_workflows(held(the_batch(app).id)).count)
        command(app, "resume", "do")
        assert endings(2) == [("a", "completed", 1), ("b", "completed", 1)]


def held(id):
    return f"WorkflowId = '{id}' AND TemporalPauseInfo IS NOT NULL"


def test_the_kit_runs_batches_with_mocks_and_lists_their_jobs(make):
    app = make()
    with TemporalEnv(app) as env:
        mock = env.mock(do, side_effect=[ConnectionError, None])
        with tenuto.bind_context(tenant="acme"):
            do.batched(wait="1h").enqueue("mocked")
            asyncio.run(do_async.batched().aenqueue("real"))
        env.advance()
        assert sorted((each.workflow, each.args) for each in env.started) == [
            ("do", ["mocked"]),
            ("do_async", ["real"]),
        ]
    assert (mock.call_count, seen["real"]) == (2, ["acme"])


@pytest.mark.parametrize("mode", ["record", "inline"])
def test_in_tests(make, mode):
    make(in_tests=mode).client.enqueue(do.batched(), "fails once")
    assert [(each.workflow, each.args) for each in started()] == [("do", ["fails once"])]
    assert len(seen["fails once"]) == {"record": 0, "inline": 2}[mode]


@pytest.mark.parametrize(
    "option",
    [
        {"id": "x"},
        {"start_delay": 1},
        {"memo": {}},
        {"semaphore": tenuto.Semaphore("x")},
        {"heartbeat_timeout": 1},
        {"schedule_to_start_timeout": 1},
    ],
)
def test_an_option_that_a_batch_cannot_honour_is_refused(option):
    with pytest.raises(TypeError, match=f"do can't be batched with {next(iter(option))}"):
        do.with_options(**option).batched()


def test_other_refusals(make, make_temporal):
    with pytest.raises(TypeError, match="has a rate limit"):
        limited.batched()
    with pytest.raises(ValueError, match="size must be a whole number from 1 to 10,000"):
        do.batched(size=0)
    with pytest.raises(ValueError, match="wait must be an hour at most"):
        do.batched(wait="2h")
    with pytest.raises(tenuto.ConfigurationError, match="need the database setting"):
        make_temporal().client.enqueue(do.batched(), "a")
    with pytest.raises(TypeError, match="argument 1 must be str"):
        make().client.enqueue(do.batched(), 7)
    with pytest.raises(TypeError, match="batched with heartbeat_timeout"):
        make(activity_defaults={"heartbeat_timeout": 5}).client.enqueue(do.batched(), "a")
