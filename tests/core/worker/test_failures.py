"""Whatever an activity raises, the server gets its type and verdict, and the slot comes back."""

import asyncio
import json
import sys
from collections import Counter
from concurrent.futures import BrokenExecutor
from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.client import ActivityFailureError
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError

import tenuto
from scripts.processes import wait_until
from tests.helpers import command

TWICE = {
    "start_to_close_timeout": 30,
    "retry_policy": RetryPolicy(timedelta(0, 0, 10_000), 1, None, 2),
}
attempts = Counter()


class DeclinedError(Exception):
    pass


class UnprintableError(DeclinedError):
    def __str__(self):
        raise RuntimeError


def caused(error, cause):
    error.__cause__ = cause
    return error


def circular():
    first = DeclinedError()
    return caused(first, caused(OSError(), first))


def deep():
    error = OSError()
    for _ in range(500):
        error = caused(DeclinedError(), error)
    return error


FINAL = {
    "surrogate": lambda: DeclinedError("a\ud800b"),
    "huge": lambda: DeclinedError("x" * 3_000_000),
    "unprintable": UnprintableError,
    "circular": circular,
    "deep": deep,
    "bad cause": lambda: caused(DeclinedError(), OSError("\ud800" * 3_000_000)),
    "bad details": lambda: ApplicationError("", object(), type="DeclinedError", non_retryable=True),
    "huge details": lambda: ApplicationError(
        "", "x" * 5_000_000, type="DeclinedError", non_retryable=True
    ),
}
RETRIED = [SystemExit, KeyboardInterrupt, GeneratorExit, BaseException, BrokenExecutor]
ERRORS = FINAL | {kind.__name__: kind for kind in [*RETRIED, StopIteration, asyncio.CancelledError]}


@tenuto.activity(**TWICE, non_retryable=DeclinedError)
def fail(name: str) -> None:
    attempts[activity.info().activity_id] += 1
    raise ERRORS[name]()


@tenuto.activity(**TWICE, non_retryable=DeclinedError)
async def afail(name: str) -> None:
    attempts[activity.info().activity_id] += 1
    raise ERRORS[name]()


@tenuto.activity(**TWICE)
async def exit_in_a_task() -> None:
    async def leave():
        sys.exit(1)

    await asyncio.gather(leave())


@tenuto.activity(start_to_close_timeout=30)
def fail_at_length() -> None:
    raise LookupError("no such order " + "x" * 10_000)


@workflow.defn
class Lengthy:
    @workflow.run
    async def run(self) -> None:
        await fail_at_length.execute()


@pytest.fixture(scope="module")
def temporal(make_temporal):
    app = make_temporal(concurrency=1, encryption_keys={"one": "A" * 43 + "="})
    with app.worker():
        yield app


@pytest.fixture(autouse=True)
def no_records(caplog):
    """pytest's workers can't report a lone surrogate."""
    caplog.set_level("CRITICAL", "tenuto.activity")


def failure_of(temporal, target, *args, id):
    with pytest.raises(ActivityFailureError) as caught:
        temporal.client.execute_activity(target, *args, id=id)
    return caught.value.cause


@pytest.mark.parametrize("target", [fail, afail])
@pytest.mark.parametrize("name", FINAL)
def test_a_final_failure_arrives_once(temporal, id, target, name):
    failure = failure_of(temporal, target, name, id=id)
    assert failure.type in ("DeclinedError", "UnprintableError")
    assert (attempts[id], len(failure.message) < 30_000) == (1, True)


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        *((target, kind) for target in (fail, afail) for kind in RETRIED),
        (fail, StopIteration),
        (afail, asyncio.CancelledError),
    ],
)
def test_any_other_is_retried_and_the_worker_goes_on(temporal, id, target, kind):
    assert failure_of(temporal, target, kind.__name__, id=id).type == kind.__name__
    assert attempts[id] == 2


def test_an_exit_in_a_task_of_the_activitys_own(temporal, id):
    assert failure_of(temporal, exit_in_a_task, id=id).type == "SystemExit"
    assert temporal.health().ready


def test_a_long_encrypted_failure_shows_while_it_is_retried(temporal, id):
    handle = temporal.client.start_workflow(Lengthy.run, id=id)

    def error():
        timeline = json.loads(command(temporal, "describe", id, "--json"))["timeline"]
        return timeline and timeline[0]["error"]

    assert wait_until(error).startswith("LookupError: no such order")
    handle.terminate()
