"""The finished requests that rows hold."""

import zlib
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from temporalio.api.workflowservice import v1 as api

from tenuto._database.outbox_table import FORMAT, Row


class Kind(NamedTuple):
    rpc: str
    request_type: Any


KINDS = {
    "start": Kind("start_workflow_execution", api.StartWorkflowExecutionRequest),
    "signal-with-start": Kind(
        "signal_with_start_workflow_execution", api.SignalWithStartWorkflowExecutionRequest
    ),
    "signal": Kind("signal_workflow_execution", api.SignalWorkflowExecutionRequest),
    "cancel": Kind("request_cancel_workflow_execution", api.RequestCancelWorkflowExecutionRequest),
    "job": Kind("start_activity_execution", api.StartActivityExecutionRequest),
}


def target_of(request: Any) -> str:
    if hasattr(request, "workflow_execution"):
        return str(request.workflow_execution.workflow_id)
    return str(getattr(request, "workflow_id", "") or request.activity_id)


def read_request(row: Row) -> Any:
    """Raises ValueError, with the reason, if the row can't be trusted."""
    if row.format != FORMAT:
        raise ValueError(f"Its format is {row.format}, and this release reads {FORMAT}.")
    data = row.request.encode() if isinstance(row.request, str) else bytes(row.request)
    if row.kind not in KINDS or zlib.crc32(data) != row.checksum:
        raise ValueError("Its row is damaged.")
    try:
        return KINDS[row.kind].request_type.FromString(data)
    except DecodeError:
        raise ValueError("Its row is damaged.") from None
