"""Mocks of activities, workflows and Nexus operations, with checks of their return values."""

import inspect
from dataclasses import dataclass
from typing import Any, Literal
from unittest.mock import MagicMock, create_autospec

import nexusrpc
from temporalio.converter import DataConverter

from tenuto._base.errors import UnknownNameError, suggest
from tenuto._base.generics import Options
from tenuto._definitions.records import ActivityRecord, workflow_record
from tenuto._definitions.registry import Registry
from tenuto._definitions.signatures import Signature
from tenuto._payloads.fit import why_not


@dataclass(frozen=True)
class Mocked:
    kind: Literal["activity", "workflow", "operation"]
    name: str
    signature: Signature
    mock: MagicMock

    def check(self, result: object, converter: DataConverter) -> object:
        returns = self.signature.returns
        if returns and (reason := why_not(result, returns, data_converter=converter)):
            raise TypeError(
                f"The mock of {self.name} must return {inspect.formatannotation(returns)}, "
                f"and returned {result!r} ({reason}). Give it a return_value."
            )
        return result


def mock_of(target: Any, registry: Registry, options: Options) -> Mocked:
    operation = target if isinstance(target, nexusrpc.Operation) else nexusrpc.get_operation(target)
    if operation:
        signature = _signature_of(operation)
        return Mocked("operation", operation.name, signature, _make(signature, options))
    activities = {each.name: each for each in (*registry.remote_activities, *registry.activities)}
    if isinstance(target, str):
        name, flow = (
            target,
            None if target in activities else registry.workflows_by_name.get(target),
        )
    elif record := ActivityRecord.of(target):
        name, flow = str(record.name), None
    else:
        name, flow = str(target), workflow_record(target)
    if flow and flow.name:
        return Mocked("workflow", flow.name, flow.signature, _make(flow.signature, options))
    if name not in activities:
        known = suggest(name, filter(None, [*activities, *registry.workflows_by_name]))
        raise UnknownNameError(
            f"No discovered activity is named {name!r}, and no workflow. {known}"
        )
    signature = activities[name].signature
    return Mocked("activity", name, signature, _make(signature, options))


def _signature_of(operation: nexusrpc.Operation[Any, Any]) -> Signature:
    def call(input: object) -> None: ...

    call.__annotations__ = {"input": operation.input_type, "return": operation.output_type}
    call.__qualname__ = operation.name
    return Signature.of(call, is_method=False)


def _make(signature: Signature, options: Options) -> MagicMock:
    """Make a mock whose signature has the sent parameters, and not the injected ones."""

    class Stand:
        def __call__(self) -> None: ...

    sent = signature.whole
    itself = inspect.Parameter("_self", inspect.Parameter.POSITIONAL_ONLY)
    Stand.__call__.__signature__ = sent.replace(parameters=[itself, *sent.parameters.values()])  # type: ignore[attr-defined]
    options.setdefault("return_value", None)
    mock: MagicMock = create_autospec(Stand(), **options)
    return mock
