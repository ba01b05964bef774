"""The public names of the package."""

from tenuto._api.activity import Activity, Batched, activity
from tenuto._api.async_client import AsyncClient
from tenuto._api.async_handles import AsyncActivityHandle, AsyncUpdateHandle, AsyncWorkflowHandle
from tenuto._api.async_outbox import AsyncOutbox, AsyncOutboxHandle, AsyncOutboxScheduleHandle
from tenuto._api.async_schedules import AsyncScheduleHandle
from tenuto._api.client import Client
from tenuto._api.handles import ActivityHandle, UpdateHandle, WorkflowHandle
from tenuto._api.outbox import Outbox, OutboxHandle, OutboxScheduleHandle
from tenuto._api.schedules import ScheduleHandle
from tenuto._api.temporal import Temporal
from tenuto._api.with_start import WithStartWorkflowOperation
from tenuto._app.application import Health
from tenuto._base.errors import (
    ConfigurationError,
    PayloadTooLargeError,
    TenutoError,
    UnavailableError,
    UnknownNameError,
    WaitTimeoutError,
    WorkflowNotFoundError,
)
from tenuto._base.refusals import Refusal
from tenuto._database.open_writes import send_now
from tenuto._definitions.queues import on_queue
from tenuto._definitions.signatures import INJECTED
from tenuto._features.events.messages import Event, Progress
from tenuto._features.events.publishing import publish, set_progress
from tenuto._features.jobs.job import Hooks, Job, JobState
from tenuto._features.limits.semaphores import Semaphore
from tenuto._features.patterns.pinning import WorkerLostError, same_worker
from tenuto._features.patterns.saga import Saga
from tenuto._features.schedules.declaring import schedule
from tenuto._features.transactions.keys import idempotency_key
from tenuto._injection.protocol import Injector
from tenuto._payloads.context.values import bind_context, current_context
from tenuto._worker.embedded import Worker

__all__ = [
    "INJECTED",
    "Activity",
    "ActivityHandle",
    "AsyncActivityHandle",
    "AsyncClient",
    "AsyncOutbox",
    "AsyncOutboxHandle",
    "AsyncOutboxScheduleHandle",
    "AsyncScheduleHandle",
    "AsyncUpdateHandle",
    "AsyncWorkflowHandle",
    "Batched",
    "Client",
    "ConfigurationError",
    "Event",
    "Health",
    "Hooks",
    "Injector",
    "Job",
    "JobState",
    "Outbox",
    "OutboxHandle",
    "OutboxScheduleHandle",
    "PayloadTooLargeError",
    "Progress",
    "Refusal",
    "Saga",
    "ScheduleHandle",
    "Semaphore",
    "Temporal",
    "TenutoError",
    "UnavailableError",
    "UnknownNameError",
    "UpdateHandle",
    "WaitTimeoutError",
    "WithStartWorkflowOperation",
    "Worker",
    "WorkerLostError",
    "WorkflowHandle",
    "WorkflowNotFoundError",
    "activity",
    "bind_context",
    "current_context",
    "idempotency_key",
    "on_queue",
    "publish",
    "same_worker",
    "schedule",
    "send_now",
    "set_progress",
]
