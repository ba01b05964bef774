import importlib
import sys
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import transaction
from django.test import override_settings
from django.utils import timezone
from temporalio.client import WorkflowFailureError

from scripts.processes import wait_until
from tests.helpers import command
from tests.site.store.models import Order

django_tasks = pytest.importorskip("django.tasks", reason="django.tasks is new in Django 6")
TASKS = {
    "default": {
        "BACKEND": "tenuto_django.tasks.TemporalBackend",
        "QUEUES": ["default", "store-mail"],
    }
}


@pytest.fixture
def tasks(temporal):
    with override_settings(TASKS=TASKS):
        module = importlib.import_module("tests.site.store.tasks")
        module.ran.clear()
        with temporal.worker():
            yield module


def finished(result):
    wait_until(lambda: result.refresh() or result.is_finished)
    return result


def test_a_result_and_the_three_signals(tasks):
    signals, heard = importlib.import_module("django.tasks.signals"), []

    def hear(sender, task_result, **_):
        heard.append((sender.__name__, task_result.id, task_result.status))

    for signal in (signals.task_enqueued, signals.task_started, signals.task_finished):
        signal.connect(hear)
    result = tasks.total.enqueue(1, second=2)
    assert (result.status, result.attempts) == ("READY", 0)
    assert (finished(result).return_value["sum"], result.attempts) == (3, 1)
    assert result.enqueued_at <= result.started_at <= result.finished_at
    assert sorted(heard) == [
        ("TemporalBackend", result.id, status) for status in ("READY", "RUNNING", "SUCCESSFUL")
    ]
    assert tasks.total.get_result(result.id).kwargs == {"second": 2}


async def test_an_async_task_with_context_on_its_queue(tasks, id):
    result = await tasks.send.aenqueue(id)
    while not result.is_finished:
        await result.arefresh()
    assert result.return_value == [1, result.id, "store-mail"]
    assert await Order.objects.filter(reference=id).aexists()


def test_djangos_highest_priority_is_temporals_first(tasks):
    results = [tasks.total.using(priority=each).enqueue(0) for each in (100, 1, 0, -1, -100)]
    assert [finished(result).return_value["priority"] for result in results] == [1, 2, 3, 4, 5]


def test_run_after(tasks):
    later = timezone.now() + timedelta(seconds=1.5)
    result = finished(tasks.total.using(run_after=later).enqueue(0))
    assert result.started_at >= later == tasks.total.get_result(result.id).task.run_after


def test_a_failure_is_not_retried_and_keeps_its_traceback(tasks):
    result = finished(tasks.fail.enqueue())
    assert (result.status, result.errors[0].exception_class, tasks.ran) == (
        "FAILED",
        LookupError,
        ["fail"],
    )
    assert 'raise LookupError("no such order")' in result.errors[0].traceback
    with pytest.raises(django_tasks.exceptions.TaskResultDoesNotExist):
        tasks.fail.get_result("absent")


@pytest.mark.parametrize("path", ["tests.site.store.tasks.undeclared", "os.getcwd", "this.s", "x"])
def test_only_declared_tasks_run(tasks, temporal, id, path):
    enqueued = {
        "path": path,
        "args": [],
        "kwargs": {},
        "backend": "default",
        "queue_name": "default",
        "priority": 0,
        "run_after": None,
        "enqueued_at": "2026-01-01T00:00:00Z",
        "timeout": "PT1M",
    }
    with pytest.raises(WorkflowFailureError) as caught:
        temporal.client.execute_workflow("django.tasks.v1", enqueued, id=id)
    assert caught.value.cause.cause.message == f"{path} is not a declared task."
    assert (tasks.ran, "this" in sys.modules) == ([], False)


def test_a_history_of_version_1_replays(tasks, temporal):
    saved = Path(__file__).parents[1] / "histories" / "django-task.json"
    assert command(temporal, "replay", str(saved)).endswith("1 replayed, 0 failed\n")


def test_a_task_that_exits_has_failed(tasks):
    result = finished(tasks.leave.enqueue())
    assert (result.status, result.errors[0].exception_class) == ("FAILED", SystemExit)
    assert tasks.ran == ["leave"]


def test_a_receiver_that_raises_does_not_run_the_task_again(tasks):
    def receive(**_):
        raise LookupError

    importlib.import_module("django.tasks.signals").task_finished.connect(receive)
    result = finished(tasks.total.enqueue(1))
    assert (result.status, result.attempts) == ("SUCCESSFUL", 1)


def test_inside_a_transaction_it_goes_with_the_commit(tasks):
    with transaction.atomic():
        lost = tasks.fail.enqueue()
        transaction.set_rollback(True)
    with transaction.atomic():
        kept = tasks.total.enqueue(1, second=2)
        assert (tasks.total.get_result(kept.id).status, kept.kwargs) == ("READY", {"second": 2})
    assert finished(kept).return_value["sum"] == 3
    with pytest.raises(django_tasks.exceptions.TaskResultDoesNotExist):
        lost.refresh()
    assert tasks.ran == []


def test_options_turn_retries_on(tasks):
    with override_settings(TASKS={"default": TASKS["default"] | {"OPTIONS": {"MAX_ATTEMPTS": 2}}}):
        result = finished(tasks.fail.enqueue())
    assert (result.status, result.attempts, tasks.ran) == ("FAILED", 2, ["fail", "fail"])


@pytest.mark.parametrize("most", [1, 2])
def test_a_timeout_counts_as_an_attempt(tasks, most):
    # The attempt that only records the timeout has the same time, and asks the server in it.
    options = {"OPTIONS": {"TIMEOUT": 1.5, "MAX_ATTEMPTS": most}}
    has_ended = threading.Event()

    def hold_a_success(task_result, **_):
        # The task returns once it is cancelled, and a server whose timer is late would take that.
        if task_result.status == "SUCCESSFUL":
            has_ended.wait(60)

    importlib.import_module("django.tasks.signals").task_finished.connect(hold_a_success)
    with override_settings(TASKS={"default": TASKS["default"] | options}):
        result = finished(tasks.hang.enqueue())
    has_ended.set()
    assert (result.status, result.attempts, tasks.ran) == ("FAILED", most, ["hang"] * most)
    assert result.errors[0].exception_class is TimeoutError


def test_a_task_that_a_release_enqueued_runs(site, released):
    own = site.env["PYTHONPATH"]
    first, second = f"{released}:{own}", own
    site.write({"with_tasks.py": f"from tests.site.settings import *\nTASKS = {TASKS}"})
    site.env["DJANGO_SETTINGS_MODULE"] = "with_tasks"
    script = (
        "import django; django.setup(); from tests.site.store.tasks import total; "
        "print(total.enqueue(1, second=2).id)"
    )
    id = site.run("python", "-c", script, PYTHONPATH=first).split()[-1]
    site.start("python", "-m", "django", "runworker", PYTHONPATH=second)
    assert site.client.get_workflow_handle(id).result(timeout=60)["value"]["sum"] == 3
