"""`Hooks.attempt`, which sees an attempt's outcome and has no say in it."""

import contextvars
import functools
import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from temporalio import activity

from tenuto._app.application import Application
from tenuto._base.generics import T
from tenuto._definitions.headers import CallRules
from tenuto._definitions.records import ActivityRecord
from tenuto._features.jobs.deadlines import refusal_of
from tenuto._features.jobs.hooks import hooks_with, job_of
from tenuto._features.jobs.job import Hooks, Job, JobState
from tenuto._features.jobs.names import activity_of
from tenuto._features.maps.items import MAP_PART
from tenuto._worker.attempt import Attempt
from tenuto._worker.executors import Executor, Proceed
from tenuto._worker.failures import StandInError
from tenuto._worker.feature import Feature
from tenuto._worker.verdicts import InterruptedAttemptError

logger = logging.getLogger("tenuto.job")

_PAUSES = (0.1, 0.5)
"""The seconds between the tries of a hook that raises before its `yield`."""


class AttemptHooks(Feature):
    async def within_scope(
        self,
        app: Application,
        record: ActivityRecord,
        attempt: Attempt,
        executor: Executor,
        proceed: Proceed,
    ) -> object:
        if (all_hooks := hooks_with("attempt", app)) and not refusal_of(app, attempt):
            info = activity.info()
            id, is_a_job = _owner(info, attempt)
            job = job_of(
                app,
                id,
                record.present_name or info.activity_type,
                attempt.binding.by_name(attempt.values) if attempt.binding else {},
                attempt=info.attempt,
                state=JobState.RUNNING,
                is_a_job=is_a_job,
            )
            for hooks in reversed(all_hooks.values()):
                proceed = functools.partial(_surround, app, executor, hooks, job, proceed)
        return await proceed()


def _owner(info: activity.Info, attempt: Attempt) -> tuple[str, bool]:
    """The id that an attempt works for, and whether that is a job's."""
    id = info.workflow_id or info.activity_id
    if job := CallRules.read(attempt.headers).job:
        return job, True
    if info.workflow_type == MAP_PART:
        return id.rpartition("/map-")[0], False
    return id, bool(activity_of(info.workflow_type or ""))


async def _surround(
    app: Application, executor: Executor, hooks: Hooks, job: Job, proceed: Proceed
) -> object:
    # One context for both halves, so that the hook can reset the variables that it has set.
    context = contextvars.copy_context()

    async def run(work: Callable[[], T]) -> T:
        return await executor.call_blocking(app.databases, lambda: context.run(work))

    before = dict(context)
    manager = await run(lambda: _entered(hooks, job))
    tokens = [each.set(value) for each, value in context.items() if before.get(each) is not value]
    failure: BaseException | None = None
    try:
        return await proceed()
    except BaseException as error:
        failure = error.original if isinstance(error, StandInError) else error
        raise
    finally:
        await run(lambda: _leave(manager, failure, hooks, job))
        for token in tokens:
            token.var.reset(token)


def _entered(hooks: Hooks, job: Job) -> AbstractContextManager[None]:
    pauses = list(_PAUSES)
    while True:
        try:
            manager = hooks.attempt(job)
            manager.__enter__()
        except Exception as error:
            if not pauses:  # The body must not run without what the hook was to set up.
                raise InterruptedAttemptError(
                    f"The hook {type(hooks).__qualname__}.attempt has failed.", type="HookFailed"
                ) from error
            _log(hooks, job, "and is tried again")
            time.sleep(pauses.pop(0))
        else:
            return manager


def _leave(
    manager: AbstractContextManager[None], failure: BaseException | None, hooks: Hooks, job: Job
) -> None:
    try:
        if failure:
            manager.__exit__(type(failure), failure, failure.__traceback__)
        else:
            manager.__exit__(None, None, None)
    except Exception as error:
        if error is not failure:
            _log(hooks, job, "after the attempt, whose outcome stands")


def _log(hooks: Hooks, job: Job, how: str) -> None:
    name = type(hooks).__qualname__
    logger.exception("The hook %s.attempt has failed for %s %r %s", name, job.name, job.id, how)
