"""The messages between the SDK and its core. `temporalio.bridge` promises no stability."""

from temporalio.bridge.proto.activity_task import Start
from temporalio.bridge.proto.workflow_activation import (
    QueryWorkflow,
    RemoveFromCache,
    ResolveActivity,
    WorkflowActivation,
    WorkflowActivationJob,
)
from temporalio.bridge.proto.workflow_commands import SetPatchMarker, WorkflowCommand
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion

__all__ = [
    "QueryWorkflow",
    "RemoveFromCache",
    "ResolveActivity",
    "SetPatchMarker",
    "Start",
    "WorkflowActivation",
    "WorkflowActivationCompletion",
    "WorkflowActivationJob",
    "WorkflowCommand",
]
