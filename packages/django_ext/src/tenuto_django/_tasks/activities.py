"""Running a task as Django's own backends do."""

import dataclasses
from typing import Any

from django.tasks import TaskContext, TaskResultStatus
from django.tasks.exceptions import InvalidTask
from django.tasks.signals import task_finished, task_started
from django.utils import timezone
from django.utils.json import normalize_json
from temporalio import activity
from temporalio.api.enums.v1 import TimeoutType
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

import tenuto
from tenuto_django import temporal
from tenuto_django._tasks.records import NAME, Enqueued, Outcome
from tenuto_django._tasks.results import result_of


@tenuto.activity(
    name=NAME,
    start_to_close_timeout=3600,
    auto_heartbeat=True,
    non_retryable=InvalidTask,
)
def run_task(enqueued: Enqueued) -> Outcome:
    """Run a task. It fails if its last attempt raises or times out. A lost worker doesn't count."""
    info = activity.info()
    id, workers = str(info.workflow_id), [temporal.client.sdk.identity] * info.attempt
    is_spent = info.attempt > enqueued.max_attempts and _has_just_timed_out(id)
    workers = workers[1:] if is_spent else workers
    outcome = Outcome(TaskResultStatus.RUNNING, timezone.now(), None, workers)
    running = result_of(id, enqueued, outcome)
    task, sender = running.task, type(running.task.get_backend())
    context: list[Any] = [TaskContext(task_result=running)] if task.takes_context else []
    try:
        if is_spent:
            raise TimeoutError(f"The task has outlasted its TIMEOUT of {enqueued.timeout}.")
        task_started.send_robust(sender, task_result=running)
        value = normalize_json(task.call(*context, *enqueued.args, **enqueued.kwargs))
    except BaseException as error:
        if info.attempt < enqueued.max_attempts:
            again = ApplicationError(str(error), type=type(error).__name__)
            raise again.with_traceback(error.__traceback__) from None
        outcome = dataclasses.replace(
            outcome.with_error(error), status=TaskResultStatus.FAILED, finished_at=timezone.now()
        )
        task_finished.send_robust(sender, task_result=result_of(id, enqueued, outcome))
        # Benign, since Django logs the failure on that signal.
        raise ApplicationError(
            str(error),
            outcome,
            type=type(error).__name__,
            non_retryable=True,
            category=ApplicationErrorCategory.BENIGN,
        ).with_traceback(error.__traceback__) from None
    outcome = dataclasses.replace(
        outcome, status=TaskResultStatus.SUCCESSFUL, finished_at=timezone.now(), value=value
    )
    task_finished.send_robust(sender, task_result=result_of(id, enqueued, outcome))
    return outcome


def _has_just_timed_out(id: str) -> bool:
    """Whether the last attempt ran out of time. A lost worker is a heartbeat timeout instead."""
    run = temporal.client.get_workflow_handle(id).describe().raw_description
    kinds = (each.last_failure.timeout_failure_info.timeout_type for each in run.pending_activities)
    return TimeoutType.TIMEOUT_TYPE_START_TO_CLOSE in kinds
