"""The public names of the package."""

from tenuto._client.asynchronous import AsyncClient
from tenuto._client.asynchronous_handles import AsyncWorkflowHandle
from tenuto._client.blocking import Client
from tenuto._client.blocking_handles import WorkflowHandle
from tenuto._client.jobs import ActivityHandle, AsyncActivityHandle
from tenuto._client.with_start import WithStartWorkflowOperation
from tenuto._context.values import bind_context, current_context
from tenuto._definitions.activities import activity
from tenuto._definitions.queues import on_queue
from tenuto._definitions.schedules import schedule
from tenuto._definitions.signatures import INJECTED
from tenuto._errors import (
    ConfigurationError,
    PayloadTooLargeError,
    TenutoError,
    UnavailableError,
    UnknownNameError,
    WaitTimeoutError,
    WorkflowNotFoundError,
)
from tenuto._injection.protocol import Injector
from tenuto._temporal import Temporal
from tenuto._worker.attempt import idempotency_key
from tenuto._workflow.pinning import WorkerLostError, same_worker
from tenuto._workflow.saga import Saga

__all__ = [
    "INJECTED",
    "ActivityHandle",
    "AsyncActivityHandle",
    "AsyncClient",
    "AsyncWorkflowHandle",
    "Client",
    "ConfigurationError",
    "Injector",
    "PayloadTooLargeError",
    "Saga",
    "Temporal",
    "TenutoError",
    "UnavailableError",
    "UnknownNameError",
    "WaitTimeoutError",
    "WithStartWorkflowOperation",
    "WorkerLostError",
    "WorkflowHandle",
    "WorkflowNotFoundError",
    "activity",
    "bind_context",
    "current_context",
    "idempotency_key",
    "on_queue",
    "same_worker",
    "schedule",
]
