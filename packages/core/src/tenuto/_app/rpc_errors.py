"""The SDK's `RPCError` as one of Tenuto's errors."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from temporalio.api.errordetails import v1 as details
from temporalio.service import RPCError
from temporalio.service import RPCStatusCode as Status

from tenuto._base.errors import (
    ConfigurationError,
    TenutoError,
    UnavailableError,
    WorkflowNotFoundError,
)
from tenuto._base.settings.endpoint import Endpoint
from tenuto._payloads.storage import stored_payloads_explained

T = TypeVar("T")

_WORTH_RETRYING = {
    Status.ABORTED,
    Status.CANCELLED,
    Status.DEADLINE_EXCEEDED,
    Status.INTERNAL,
    Status.RESOURCE_EXHAUSTED,
    Status.UNAVAILABLE,
    Status.UNKNOWN,
}


@contextmanager
def translated(endpoint: Endpoint, workflow_id: str | None = None) -> Iterator[None]:
    try:
        with stored_payloads_explained():
            yield
    except RPCError as error:
        raise translate(error, endpoint, workflow_id) from error


def translate(error: RPCError, endpoint: Endpoint, workflow_id: str | None) -> TenutoError:
    server = f"Temporal at {endpoint.address}"
    if error.status in _WORTH_RETRYING and not is_too_large(error):
        return UnavailableError(f"{server} is unavailable: {error.message}", workflow_id)
    if error.status in (Status.UNAUTHENTICATED, Status.PERMISSION_DENIED):
        return ConfigurationError(
            f"{server} refused the credentials. Check api_key, tls and namespace. {error.message}"
        )
    if _has_detail(error, details.NamespaceNotFoundFailure):
        return ConfigurationError(f"{server} has no namespace {endpoint.namespace!r}.")
    if lacks_standalone_activities(error):
        return ConfigurationError(
            f"{server} does not run standalone activities. Use server "
            "1.31 or later with the dynamic config activity.enableStandalone, or a workflow."
        )
    if error.status is Status.NOT_FOUND and workflow_id is not None:
        return WorkflowNotFoundError(f"{workflow_id!r}: {error.message}", workflow_id)
    return TenutoError(f"{server} refused the call: {error.message}")


def lacks_standalone_activities(error: RPCError) -> bool:
    return error.status is Status.UNIMPLEMENTED and "activity" in error.message.lower()


def is_too_large(error: RPCError) -> bool:
    """gRPC refuses it with the status of a server that is overloaded."""
    return error.status is Status.RESOURCE_EXHAUSTED and "larger than max" in error.message


def is_of_the_namespace(error: RPCError) -> bool:
    """Whether the namespace is missing, failing over or not ready, whatever the request."""
    return _has_detail(
        error,
        details.NamespaceNotFoundFailure,
        details.NamespaceNotActiveFailure,
        details.NamespaceInvalidStateFailure,
    )


def is_gone(error: RPCError) -> bool:
    return error.status is Status.NOT_FOUND and not is_of_the_namespace(error)


async def unless_gone(call: Awaitable[T]) -> T | None:
    """Return the call's answer, or None if the server doesn't have what it is about."""
    try:
        return await call
    except RPCError as error:
        if is_gone(error):
            return None
        raise


async def reaches(call: Awaitable[object]) -> bool:
    """Make the call, and return False if the server doesn't have what it is about."""
    try:
        await call
    except RPCError as error:
        if is_gone(error):
            return False
        raise
    return True


def _has_detail(error: RPCError, *kinds: Any) -> bool:
    return any(each.Is(kind.DESCRIPTOR) for each in error.grpc_status.details for kind in kinds)
