import asyncio
import base64
import os
from pathlib import Path
from unittest import mock

import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError

import tenuto
from scripts.processes import free_port
from tenuto.testing import Started, TemporalEnv, started
from tests.site import ledgers

ran = []


@tenuto.activity(start_to_close_timeout=10, max_attempts=3)
def greet(name: str, *, fails: int = 0) -> str:
    ran.append(name)
    assert name != "wrong"
    if activity.info().attempt <= fails:
        raise ConnectionError("down")
    return f"Hello, {name} of {tenuto.current_context().get('tenant')}"


@workflow.defn
class Flow:
    @workflow.run
    async def run(self, number: int) -> int:
        return number

    @workflow.signal
    def poke(self) -> None: ...


@pytest.fixture
def offline(make_temporal):
    ran.clear()
    keys = {"a": base64.b64encode(os.urandom(32)).decode()}
    address = f"127.0.0.1:{free_port()}"
    return lambda mode: make_temporal(in_tests=mode, address=address, encryption_keys=keys)


@pytest.mark.parametrize("again", range(2))
def test_record_checks_and_notes_each_call_of_this_test(offline, again):
    app = offline("record")
    app.client.start_workflow(Flow.run, 1, id="flow").signal(Flow.poke)
    for name in ("Ada", "Bob"):
        handle = app.client.enqueue(greet.with_options(id="once"), name, fails=1)
        asyncio.run(app.aclient.enqueue(greet.with_options(id="last", debounce=9), name))
    app.client.start_activity(greet, "Cy", id="alone")
    with pytest.raises(TypeError, match="must be str"):
        app.client.enqueue(greet, [])
    assert started() == [
        Started("Flow", "flow", [1]),
        Started("greet", "once", ["Ada", 1]),
        Started("greet", "last", ["Bob"]),
        Started("greet", "alone", ["Cy"]),
    ]
    assert ran == []
    for call in (handle.result, handle.describe, app.worker().__enter__):
        with pytest.raises(tenuto.ConfigurationError, match="temporal_env"):
            call()


def test_inline_runs_jobs_on_the_spot(offline):
    app = offline("inline")
    with tenuto.bind_context(tenant="acme"):
        handle = app.client.enqueue(greet.with_options(start_delay=600), "Ada", fails=2)
    assert ran == ["Ada"] * 3
    assert handle.result() == "Hello, Ada of acme"
    failing = asyncio.run(app.aclient.enqueue(greet, "Bob", fails=3))
    with pytest.raises(WorkflowFailureError) as failure:
        asyncio.run(failing.result())
    assert str(failure.value.cause.cause) == "ConnectionError: down"
    with pytest.raises(AssertionError):
        app.client.enqueue(greet, "wrong")
    assert [each.workflow for each in started()] == ["greet"] * 3


def test_inline_runs_many_items(make_temporal, package):
    source = """
        import tenuto

        @tenuto.activity(start_to_close_timeout=10, max_attempts=1)
        def greet(name: str, fails: bool = False) -> str:
            return f"Hello, {name}" if not fails else 1 / 0
    """
    app = make_temporal(in_tests="inline", modules=package({"jobs.py": source}))
    greet = app._application.registry.declared["greet"].declaration
    names = [os.urandom(200_000).hex() for _ in range(4)]
    assert [each[7:] for each in greet.enqueue_many(names).result()] == names
    results = greet.enqueue_many(["a", "b"], [True, False], return_exceptions=True).result()
    assert [str(each) for each in results] == ["Item 0 of greet has failed", "Hello, b"]


def test_the_kit_comes_first(offline):
    with TemporalEnv(offline("record")) as kit:
        assert kit.client.execute_workflow(Flow.run, 3, id="real") == 3
    assert started() == []


def test_unset_it_records(make_temporal, monkeypatch, id):
    monkeypatch.delenv("TEMPORAL_IN_TESTS")
    client = make_temporal().client
    with mock.patch.dict(os.environ, clear=True):
        client.start_workflow(Flow.run, 1, id=id)
    assert [each.id for each in started()] == [id]


@pytest.mark.parametrize("words", [("-m", "unittest"), ("test_it.py",)])
def test_unittest_records_too(project, words):
    source = """
        import os, unittest, tenuto, tenuto.testing
        os.environ.pop("TEMPORAL_IN_TESTS", None)
        client = tenuto.Temporal().client

        class Tests(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                cls.id = client.start_workflow("A", id="early", task_queue="q").id

            def test_it(self):
                client.start_workflow("A", id="a", task_queue="q")
                self.assertEqual([each.id for each in tenuto.testing.started()], ["a"])

        if __name__ == "__main__":
            unittest.main()
    """
    assert "Ran 1 test" in project.write({"test_it.py": source}).run("python", *words)


def test_outside_of_tests_it_does_nothing(project, id):
    script = (
        f"import tenuto; tenuto.Temporal().client.start_workflow('A', id={id!r}, task_queue='q')"
    )
    project.run("python", "-c", script, TEMPORAL_IN_TESTS="record")
    assert project.client.get_workflow_handle(id).describe()


@pytest.mark.parametrize(
    "kind", ["django-postgres", "sync-sqlite", "async-postgres", "flask-sqlite"]
)
def test_an_inline_job_runs_after_the_commit_and_only_then(with_ledger, kind):
    store = with_ledger(kind, "", in_tests="inline")
    post = store.app.registry.declared["post"].declaration
    with store.transaction() as outbox:
        with store.savepoint_rolled_back():
            outbox.enqueue(post, "rolled back")
        outbox.enqueue(post, "kept")
        assert (started(), ledgers.current.store.ledger()) == ([], [])
    assert store.ledger() == ["kept"]
    assert [each.args for each in started()] == [["kept"]]


@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
@pytest.mark.parametrize("runner", ["pytest", "django"])
def test_a_django_suite(site, runner, kind):
    site.write({"pytest.ini": "[pytest]"})
    site.env |= {
        "STORE_ONLY": kind,
        "TEMPORAL_IN_TESTS": "inline",
        "TEMPORAL_ADDRESS": f"127.0.0.1:{free_port()}",
        "TEMPORAL_MODULES": "tests.core.features.in_tests.django_cases",
    }
    if runner == "django":
        said = site.run(
            "django-admin", "test", "tests.core.features.in_tests.django_cases", "--noinput"
        )
        assert "Ran 7 tests" in said
    else:
        cases = Path(__file__).with_name("django_cases.py")
        options = ("-c", "pytest.ini", "--noconftest", "--tb=short", "-p", "no:cacheprovider")
        assert "7 passed" in site.run("pytest", "-q", *options, cases)


def test_a_test_may_swap_the_database_of_its_sessions(make_temporal, tmp_path, caplog):
    real, own = (create_engine(f"sqlite:///{tmp_path / name}") for name in ("real", "own"))
    app = make_temporal(in_tests="record", database=real)
    with Session(own) as session, session.begin():
        session.execute(text("CREATE TABLE orders (id int)"))
        session.execute(text("INSERT INTO orders VALUES (1)"))
        app.outbox(session).start_workflow(Flow.run, 1, id="flow")
    own.dispose()
    assert started() == [Started("Flow", "flow", [1])]
    assert not (tmp_path / "real").exists()
    assert caplog.text == ""


@tenuto.activity(start_to_close_timeout=10)
def poll(number: int) -> None:
    ran.append(number)
    poll.with_options(id="poller", start_delay=60).enqueue(number + 1)


def test_an_inline_job_that_enqueues_itself_runs_ten_times(offline):
    offline("inline").client.enqueue(poll.with_options(id="poller"), 1)
    assert (ran, started()[-1].args) == ([*range(1, 11)], [11])
