"""Calls that a person typed: a name, and arguments in JSON."""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from temporalio import client, exceptions

from tenuto._api.async_client import AsyncClient
from tenuto._api.client import Client
from tenuto._api.handles import WorkflowHandle
from tenuto._app.application import Application
from tenuto._app.connection import request_id
from tenuto._app.rpc_errors import unless_gone
from tenuto._base.errors import TenutoError, UnknownNameError, WorkflowNotFoundError, suggest
from tenuto._base.failure_chains import failure_chain
from tenuto._base.loops import run_blocking
from tenuto._base.refusals import Refusal
from tenuto._features.jobs.names import activity_of
from tenuto._features.limits.lines import LINE
from tenuto._inspection import standalone
from tenuto._payloads.fit import TypedByHand
from tenuto._payloads.writing import write_json

_KEEPS_A_LIMIT = "{!r} keeps a semaphore's limit. Stop the holder that you mean."


def parse_arguments(texts: Sequence[str]) -> list[object]:
    """Parse arguments as JSON. The client checks their types, as it does any caller's."""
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


def start_by_name(
    app: Application, name: str, args: Sequence[object], id: str, queue: str | None
) -> WorkflowHandle[Any, Any]:
    """Start the workflow with that name, or else enqueue the activity with that name."""
    own, registry = Client(AsyncClient(app)), app.registry
    record = (
        None
        if name in registry.workflows_by_name
        else registry.declared.get(activity_of(name) or name)
    )
    workflows = registry.workflows_by_name
    if not (record or queue or name in workflows or None in workflows):
        known = suggest(name, filter(None, [*workflows, *registry.declared]))
        raise UnknownNameError(
            f"No workflow here is named {name!r}, and no activity. {known} "
            "For a workflow of another service, pass its task_queue."
        )
    if not (record and record.declaration):
        return own.start_workflow(name, *args, id=id, task_queue=queue)
    job = record.declaration.with_options(id=id)
    positions, named = record.signature.split(args)
    return own.enqueue(job.with_options(task_queue=queue) if queue else job, *positions, **named)


def open_handle(
    app: Application, id: str
) -> client.WorkflowHandle[Any, Any] | client.ActivityHandle[Any]:
    """The SDK's handle for the open workflow or standalone activity with that id."""
    sdk = app.connection.client
    run = run_blocking(unless_gone(sdk.get_workflow_handle(id).describe()))
    if run and not run.close_time:
        if run.workflow_type == LINE:
            raise TenutoError(_KEEPS_A_LIMIT.format(id))
        return sdk.get_workflow_handle(id)
    found = run_blocking(standalone.find(sdk, id))
    if found and not found.info.HasField("close_time"):
        return sdk.get_activity_handle(id, run_id=found.run_id)
    if run or found:
        raise TenutoError(f"The {'workflow' if run else 'job'} {id!r} has already closed.")
    raise WorkflowNotFoundError(f"{id!r}: workflow not found, and no job has that id.", id)


@contextmanager
def explained() -> Iterator[None]:
    """Turn the errors of a manual call into a TenutoError with a one-line cause."""
    try:
        yield
    except client.WorkflowFailureError as error:
        chain = " > ".join(line.strip() for line in failure_chain(error.cause))
        raise TenutoError(f"The workflow failed: {chain}") from None
    except client.WorkflowUpdateFailedError as error:
        reason = Refusal.reason_of(error) or failure_chain(error.cause)[-1].strip()
        raise TenutoError(f"The workflow refused the update: {reason}") from None
    except exceptions.WorkflowAlreadyStartedError as error:
        raise TenutoError(f"The workflow {error.workflow_id!r} has already been started.") from None
    except (TypeError, ValueError, exceptions.TemporalError) as error:
        raise TenutoError(str(error)) from None


def require_open(app: Application, id: str, run_id: str | None) -> None:
    """Raise unless the run is open, since the server silently ignores cancelling a closed one."""
    latest = Client(AsyncClient(app)).get_workflow_handle(id).describe()
    if run_id not in (None, latest.run_id):
        raise TenutoError(f"{id!r} has a newer run than the one shown, so nothing was done.")
    if latest.close_time:
        raise TenutoError(f"The workflow {id!r} has already closed.")
    if latest.workflow_type == LINE:
        raise TenutoError(_KEEPS_A_LIMIT.format(id))


@contextmanager
def only_once(token: str | None, *parts: object) -> Iterator[str | None]:
    """Make equal calls with the same token take effect once. Yields their request id."""
    id = token and str(uuid.uuid5(uuid.NAMESPACE_OID, write_json([token, *parts]).decode()))
    reset = request_id.set(id)
    try:
        yield id
    finally:
        request_id.reset(reset)
