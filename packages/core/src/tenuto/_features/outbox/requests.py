"""The finished requests that rows hold."""

import zlib
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import WorkflowIdConflictPolicy, WorkflowIdReusePolicy
from temporalio.api.workflowservice import v1 as api

from tenuto._features.outbox.table import BATCHED, EARLY_SIGNAL, FORMAT, STANDALONE, Row


class Kind(NamedTuple):
    rpc: str
    request_type: Any


KINDS = {
    "start": Kind("start_workflow_execution", api.StartWorkflowExecutionRequest),
    BATCHED: Kind("start_workflow_execution", api.StartWorkflowExecutionRequest),
    "signal-with-start": Kind(
        "signal_with_start_workflow_execution", api.SignalWithStartWorkflowExecutionRequest
    ),
    "signal": Kind("signal_workflow_execution", api.SignalWorkflowExecutionRequest),
    "cancel": Kind("request_cancel_workflow_execution", api.RequestCancelWorkflowExecutionRequest),
    STANDALONE: Kind("start_activity_execution", api.StartActivityExecutionRequest),
    EARLY_SIGNAL: Kind("signal_workflow_execution", api.SignalWorkflowExecutionRequest),
    "set-schedule": Kind("create_schedule", api.CreateScheduleRequest),
    "patch-schedule": Kind("patch_schedule", api.PatchScheduleRequest),
    "delete-schedule": Kind("delete_schedule", api.DeleteScheduleRequest),
}


def target_of(request: Any) -> str:
    if hasattr(request, "schedule_id"):  # A workflow may have the same id.
        return f"tenuto-schedule:{request.schedule_id}"
    if hasattr(request, "workflow_execution"):
        return str(request.workflow_execution.workflow_id)
    return str(getattr(request, "workflow_id", "") or request.activity_id)


def replaces_a_run(start: api.SignalWithStartWorkflowExecutionRequest) -> bool:
    return (
        start.workflow_id_conflict_policy
        == WorkflowIdConflictPolicy.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING
        or start.workflow_id_reuse_policy
        == WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_TERMINATE_IF_RUNNING
    )


def signal_of(
    start: api.SignalWithStartWorkflowExecutionRequest,
) -> api.SignalWorkflowExecutionRequest:
    """What the server makes of it when its id has an open run."""
    return api.SignalWorkflowExecutionRequest(
        namespace=start.namespace,
        workflow_execution=WorkflowExecution(workflow_id=start.workflow_id),
        signal_name=start.signal_name,
        input=start.signal_input,
        identity=start.identity,
        request_id=start.request_id,
        header=start.header,
        links=start.links,
    )


def checked_bytes(row: Row) -> bytes:
    """Raises ValueError, with the reason, if the row can't be trusted."""
    if not 1 <= row.format <= FORMAT:
        raise ValueError(f"Its format is {row.format}, and this release reads 1 to {FORMAT}.")
    data = row.request.encode() if isinstance(row.request, str) else bytes(row.request)
    if row.kind not in KINDS or zlib.crc32(data) != row.checksum:
        raise ValueError("Its row is damaged.")
    return data


def read_request(row: Row) -> Any:
    """Raises as `checked_bytes` does."""
    data = checked_bytes(row)
    try:
        return KINDS[row.kind].request_type.FromString(data)
    except DecodeError:
        raise ValueError("Its row is damaged.") from None
