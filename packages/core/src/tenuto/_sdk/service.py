"""Calls to the server, below the SDK's client."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from google.protobuf.message import Message
from temporalio import runtime
from temporalio.api.schedule import v1 as schedule
from temporalio.client import ScheduleSpec, WithStartWorkflowOperation
from temporalio.service import ServiceClient


@dataclass
class Rpc:
    name: str
    request: Message
    response_type: type[Message]
    service: str
    retry: bool
    metadata: Mapping[str, str | bytes]
    timeout: timedelta | None

    async def send(self, through: ServiceClient) -> object:
        return await through._rpc_call(
            self.name,
            self.request,
            self.response_type,
            service=self.service,
            retry=self.retry,
            metadata=self.metadata,
            timeout=self.timeout,
        )


class Service(ServiceClient):
    """A service client that gets each finished request as an `Rpc`."""

    async def call(self, rpc: Rpc) -> object:
        raise NotImplementedError

    async def _rpc_call(self, rpc: str, req: Message, resp_type: type[Any], **rest: Any) -> Any:
        return await self.call(Rpc(rpc, req, resp_type, **rest))


def adopt_start_operation(operation: WithStartWorkflowOperation[Any, Any]) -> str:
    """Return its workflow id, and keep asyncio from logging an error that the caller gets too."""
    operation._workflow_handle.add_done_callback(lambda done: done.cancelled() or done.exception())
    return operation._start_workflow_input.id


def has_default_runtime() -> bool:
    """Whether the app has set or used the SDK's default runtime. Asking for it would make one."""
    return runtime._runtime_ref._default_runtime is not None


def release_native_part(owner: object) -> None:
    """Free the native part of a runtime or a service client, whoever still refers to it."""
    for name in ("_core_runtime", "_bridge_client"):
        if bridge := getattr(owner, name, None):
            vars(bridge).clear()


def spec_as_proto(spec: ScheduleSpec) -> schedule.ScheduleSpec:
    return spec._to_proto()
