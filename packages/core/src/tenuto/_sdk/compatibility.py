"""The SDK's private names that Tenuto relies on, and the check that they are still there."""

import inspect
import pkgutil
from collections.abc import Iterator
from types import CodeType
from typing import Any

from tenuto._base.errors import ConfigurationError

NEWEST_TESTED = "1.38"

_INSTANCE = "temporalio.worker._workflow_instance:_WorkflowInstanceImpl"
_SANDBOX = "temporalio.worker.workflow_sandbox"
_WITH_START = "temporalio.client:WithStartWorkflowOperation"
_ACTIVITIES = "temporalio.worker._activity:_ActivityWorker"

# A function or a class, and the parameters, attributes and strings that its code must have.
PRIVATE_NAMES = {
    "temporalio.workflow:_Definition.from_class": "__temporal_workflow_definition",
    "temporalio.workflow:_Definition.from_run_fn": "",
    "temporalio.workflow:_Runtime.current": "",
    "temporalio.workflow:_SignalDefinition.from_fn": "",
    "temporalio.workflow:_QueryDefinition.from_fn": "",
    "temporalio.workflow:update": "_defn",
    "temporalio.activity:_Definition.from_callable": "__temporal_activity_definition",
    "temporalio.activity:_Context.__init__": "cancelled_event cancellation_details client",
    "temporalio.activity:_Context.set": "",
    "temporalio.worker._activity:_ThreadExceptionRaiser.set_thread_id": "",
    "temporalio.worker._activity:_ThreadExceptionRaiser.shielded": "",
    "temporalio.activity:_ActivityCancellationDetailsHolder.__init__": "details",
    "temporalio.activity:raise_complete_async": "_CompleteAsyncError",
    "temporalio.common:_CompositeEvent.__init__": "thread_event async_event",
    "temporalio.common:_type_hints_from_func": "func",
    "temporalio.runtime:Runtime.__init__": "_core_runtime",
    "temporalio.service:_BridgeServiceClient.__init__": "_bridge_client",
    "temporalio.worker._activity:_ThreadExceptionRaiser.raise_in_thread": "",
    _INSTANCE: "__temporal_error_identifier",
    "temporalio.runtime:Runtime.default": "_runtime_ref",
    "temporalio.runtime:_RuntimeRef.default": "_default_runtime",
    "temporalio.service:ServiceClient._rpc_call": "service retry metadata timeout",
    "temporalio.client:ScheduleSpec._to_proto": "",
    f"{_WITH_START}.__init__": "_start_workflow_input _workflow_handle",
    f"{_SANDBOX}._runner:_Instance._run_code": "",
    f"{_SANDBOX}._runner:_Instance": "__temporal_main__",
    f"{_SANDBOX}._runner:_Instance.__init__": "importer _create_instance",
    f"{_SANDBOX}._importer:Importer.__init__": "restricted_builtins orig",
    f"{_SANDBOX}._restrictions:RestrictionContext.unwrap_if_proxied": "_RestrictedProxy",
    "temporalio.worker._workflow:_WorkflowWorker.run": "_handle_activation",
    "temporalio.worker._workflow:_WorkflowWorker._handle_activation": (
        "_bridge_worker complete_workflow_activation exception"
    ),
    "temporalio.bridge.worker:Worker.request_workflow_eviction": "run_id",
    f"{_INSTANCE}._process_signal_job": "",
    f"{_INSTANCE}.__init__": "_curr_seqs _deleting",
    f"{_INSTANCE}._convert_payloads": "payloads types",
    f"{_INSTANCE}._run_once": "_current_activation_error",
    f"{_INSTANCE}.workflow_is_failure_exception": "",
    f"{_INSTANCE}.workflow_set_signal_handler": "",
    f"{_INSTANCE}.workflow_set_update_handler": "",
    f"{_INSTANCE}.workflow_time_ns": "",
    "temporalio.worker:Worker._run": "_activity_worker _workflow_worker",
    f"{_ACTIVITIES}._execute_activity": "_activities arg_types task_token",
    f"{_ACTIVITIES}._handle_cancel_activity_task": "task_token cancel _running_activities",
}


FOR_DECLARING = ("temporalio.workflow:", "temporalio.activity:", "temporalio.common:")
"""The others wait for an app, since looking for them imports the SDK's worker."""


def require_private_names(among: tuple[str, ...] = ("",)) -> None:
    if missing := list(missing_names(among)):
        from importlib.metadata import version  # Slow to import.

        raise ConfigurationError(
            f"temporalio {version('temporalio')} lacks what this release of Tenuto relies on: "
            f"{', '.join(missing)}. Upgrade Tenuto, or install temporalio {NEWEST_TESTED}."
        )


def missing_names(among: tuple[str, ...]) -> Iterator[str]:
    for path, names in (each for each in PRIVATE_NAMES.items() if each[0].startswith(among)):
        try:
            found = {
                name for code in _code_of(pkgutil.resolve_name(path)) for name in _names_in(code)
            }
        except (ImportError, AttributeError):
            yield path
        else:
            yield from (f"{name} in {path}" for name in names.split() if name not in found)


def _code_of(target: Any) -> list[CodeType]:
    if not isinstance(target, type):
        return [target.__code__]
    members = (getattr(each, "fget", each) for each in vars(target).values())
    return [each.__code__ for each in members if inspect.isfunction(each)]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from (*code.co_names, *code.co_varnames, *code.co_cellvars)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, str | tuple):
            yield from map(str, constant) if isinstance(constant, tuple) else [constant]
