"""Calls that a person typed: a name, and arguments in JSON."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from temporalio import client, exceptions

from tenuto._app.application import Application
from tenuto._base.errors import TenutoError
from tenuto._base.failure_chains import failure_chain
from tenuto._client.async_client import AsyncClient
from tenuto._client.client import Client
from tenuto._client.handles import WorkflowHandle
from tenuto._payloads.fit import TypedByHand


def parse_arguments(texts: Sequence[str]) -> list[object]:
    """Their types are checked by the client, as any caller's are."""
    values = []
    for number, text in enumerate(texts, 1):
        try:
            values.append(json.loads(text, object_hook=TypedByHand))
        except (ValueError, RecursionError) as error:
            raise TenutoError(
                f"Argument {number} is not JSON ({error}). Text needs quotes: '\"like this\"'."
            ) from None
    return values


def parse_list(text: str) -> list[object]:
    try:
        values: list[object] = json.loads(f"[{text}]", object_hook=TypedByHand)
    except (ValueError, RecursionError):
        raise TenutoError(
            'The arguments must be JSON, with commas between them: "text", 7'
        ) from None
    return values


def typed_handle(
    app: Application, workflow_id: str, run_id: str | None = None
) -> WorkflowHandle[object, object]:
    """A handle that knows its workflow's handlers, if this app defines the workflow."""
    plain = Client(AsyncClient(app)).get_workflow_handle(workflow_id, run_id=run_id)
    described = plain.describe()
    record = app.registry.workflows_by_name.get(described.workflow_type)
    if record is None or described.task_queue not in app.queues:
        return plain
    return Client(AsyncClient(app)).get_workflow_handle_for(record.cls, workflow_id, run_id=run_id)


@contextmanager
def explained() -> Iterator[None]:
    """Whatever such a call can raise becomes a TenutoError with one line of cause."""
    try:
        yield
    except client.WorkflowFailureError as error:
        chain = " > ".join(line.strip() for line in failure_chain(error.cause))
        raise TenutoError(f"The workflow failed: {chain}") from None
    except exceptions.WorkflowAlreadyStartedError as error:
        raise TenutoError(f"The workflow {error.workflow_id!r} has already been started.") from None
    except (TypeError, ValueError, exceptions.TemporalError) as error:
        raise TenutoError(str(error)) from None


def cancel_open(handle: WorkflowHandle[object, object], reason: str = "") -> None:
    """The server accepts the cancellation of a closed workflow, and does nothing."""
    if handle.describe().close_time:
        raise TenutoError(f"The workflow {handle.id!r} has already closed.")
    handle.cancel(reason=reason)
