"""A backend for Django 6's `django.tasks`."""

import re
import uuid
from collections.abc import Sequence
from datetime import UTC
from typing import Any

import django

if django.VERSION < (6, 0):
    raise ImportError("tenuto_django.tasks needs Django 6, which has django.tasks.")

from django.tasks import TaskResultStatus
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils import timezone
from django.utils.json import normalize_json
from pydantic import TypeAdapter
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import WorkflowExecutionDescription, WorkflowFailureError
from temporalio.common import Priority
from temporalio.exceptions import ApplicationError

from tenuto import ConfigurationError, WorkflowHandle, WorkflowNotFoundError, ext
from tenuto_django import temporal
from tenuto_django._databases import DjangoDatabases, may_have_tables
from tenuto_django._tasks.activities import run_task
from tenuto_django._tasks.records import NAME, Enqueued, Outcome
from tenuto_django._tasks.results import result_of
from tenuto_django._tasks.workflows import EARLIER_NAME

__all__ = ["TemporalBackend"]


class TemporalBackend(BaseTaskBackend):  # type: ignore[misc,unused-ignore]
    """A `django.tasks` backend that enqueues each task as a job, for `runworker` to run."""

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def task_queues(self) -> dict[str, str]:
        """Map each of Django's queue names to a Temporal task queue."""
        default = ext.Inspector(temporal).task_queue
        return {name: default if name == "default" else name for name in self.queues or ["default"]}

    def enqueue(self, task: Any, args: object, kwargs: object) -> Any:
        """Enqueue the task's job, with the commit if a transaction is open."""
        self.validate_task(task)
        plain: Any = normalize_json([args, kwargs])
        run_after = task.run_after and task.run_after.astimezone()
        enqueued = Enqueued(
            path=task.module_path,
            args=plain[0],
            kwargs=plain[1],
            backend=self.alias,
            queue_name=task.queue_name,
            priority=task.priority,
            run_after=run_after,
            enqueued_at=timezone.now(),
            timeout=ext.as_timedelta(self.options.get("TIMEOUT", 3600), "TIMEOUT"),
            max_attempts=self._max_attempts,
        )
        job = run_task.with_options(
            id=f"task-{uuid.uuid4().hex}",
            task_queue=self.task_queues().get(task.queue_name, task.queue_name),
            start_at=run_after,
            start_to_close_timeout=enqueued.timeout,
            # Django's priorities run from 100 down to -100, and Temporal's from 1 up to 5.
            priority=Priority(1 + sum(task.priority < step for step in (51, 1, 0, -50))),
            summary=task.module_path,
        )
        joined = DjangoDatabases().joinable()
        alias = joined[1] if joined and may_have_tables(joined[1]) else None
        handle = (temporal.outbox(using=alias) if alias else temporal.client).enqueue(job, enqueued)
        result = result_of(handle.id, enqueued, Outcome(TaskResultStatus.READY), task)
        task_enqueued.send(type(self), task_result=result)
        return result

    @property
    def _max_attempts(self) -> int:
        most = self.options.get("MAX_ATTEMPTS", 1)
        if type(most) is not int or most < 1:
            raise ConfigurationError(
                f"MAX_ATTEMPTS must be a whole number, 1 or more, not {most!r}."
            )
        return most

    def get_result(self, result_id: str) -> Any:
        """The task's current status and result, read from the server or the outbox."""
        # The outbox forgets a start once the server has it, so the server is asked again.
        found = _sent(result_id) or _unsent(result_id) or _sent(result_id)
        if found is None:
            raise TaskResultDoesNotExist(result_id)
        payloads, outcome = found
        converter = temporal.client.sdk.data_converter
        [enqueued] = temporal.client.run(converter.decode(payloads, [Enqueued]))
        return result_of(result_id, enqueued, outcome)


def _sent(id: str) -> tuple[Sequence[Payload], Outcome] | None:
    try:
        handle = temporal.client.get_workflow_handle(id, result_type=Outcome)
        described = handle.describe()
    except (WorkflowNotFoundError, TypeError, ValueError):
        return None
    if described.workflow_type not in (f"job:{NAME}", EARLIER_NAME):
        return None
    started = handle.fetch_history().events[0].workflow_execution_started_event_attributes
    return started.input.payloads, _closed(handle, described) if described.close_time else _open(
        described
    )


def _unsent(id: str) -> tuple[Sequence[Payload], Outcome] | None:
    is_of_a_task = isinstance(id, str) and re.fullmatch("task-[0-9a-f]{32}", id)
    payloads = ext.Inspector(temporal).unsent_input(id) if is_of_a_task else None
    return (payloads, Outcome(TaskResultStatus.READY)) if payloads else None


def _open(described: WorkflowExecutionDescription) -> Outcome:
    for pending in described.raw_description.pending_activities:
        if pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED:
            started = pending.last_started_time.ToDatetime(UTC)
            return Outcome(
                TaskResultStatus.RUNNING,
                started,
                None,
                [pending.last_worker_identity] * pending.attempt,
            )
    return Outcome(TaskResultStatus.READY)


def _closed(
    handle: WorkflowHandle[Any, Outcome], described: WorkflowExecutionDescription
) -> Outcome:
    try:
        return handle.result()
    except WorkflowFailureError as error:
        cause = error.cause.__cause__ or error.cause
        if isinstance(cause, ApplicationError) and cause.details:
            return TypeAdapter(Outcome).validate_python(cause.details[0])
        return Outcome(TaskResultStatus.FAILED, finished_at=described.close_time).with_error(cause)
