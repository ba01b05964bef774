"""The SDK's `RPCError` as one of Tenuto's errors."""

from collections.abc import Iterator
from contextlib import contextmanager

from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure
from temporalio.service import RPCError
from temporalio.service import RPCStatusCode as Status

from tenuto._errors import ConfigurationError, TenutoError, UnavailableError, WorkflowNotFoundError
from tenuto._settings.endpoint import Endpoint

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
        yield
    except RPCError as error:
        raise translate(error, endpoint, workflow_id) from error


def translate(error: RPCError, endpoint: Endpoint, workflow_id: str | None) -> TenutoError:
    server = f"Temporal at {endpoint.address}"
    if error.status in _WORTH_RETRYING:
        return UnavailableError(f"{server} is unavailable: {error.message}", workflow_id)
    if error.status in (Status.UNAUTHENTICATED, Status.PERMISSION_DENIED):
        return ConfigurationError(
            f"{server} refused the credentials. Check api_key, tls and namespace. {error.message}"
        )
    if any(d.Is(NamespaceNotFoundFailure.DESCRIPTOR) for d in error.grpc_status.details):
        return ConfigurationError(f"{server} has no namespace {endpoint.namespace!r}.")
    if error.status is Status.UNIMPLEMENTED and "activity" in error.message.lower():
        return ConfigurationError(
            f"{server} does not run standalone activities, which single jobs need. Use server "
            "1.31 or later with the dynamic config activity.enableStandalone, or a workflow."
        )
    if error.status is Status.NOT_FOUND and workflow_id is not None:
        return WorkflowNotFoundError(f"{workflow_id!r}: {error.message}", workflow_id)
    return TenutoError(f"{server} refused the call: {error.message}")
