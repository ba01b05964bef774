"""Schedules on the test's clock.

The server stores schedules that are set at run time, but must not run them: its clock is not the
test's. `advance` starts their runs, and those of the declared schedules.
"""

import itertools
import logging
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from temporalio.api.enums.v1 import ScheduleOverlapPolicy as Overlap
from temporalio.api.schedule.v1 import Schedule
from temporalio.api.workflowservice import v1 as api
from temporalio.client import Client

from tenuto._app.application import Application
from tenuto._app.rpc_errors import unless_gone
from tenuto._features.outbox.recorder import record, recording_client
from tenuto._features.schedules.building import build
from tenuto._features.schedules.declaring import declared_in
from tenuto._features.schedules.times import times_after
from tenuto._sdk.service import Rpc

logger = logging.getLogger("tenuto.testing")

_MOST_RUNS_OF_AN_ADVANCE = 500
_BUFFERS = {
    Overlap.SCHEDULE_OVERLAP_POLICY_BUFFER_ONE: 1,
    Overlap.SCHEDULE_OVERLAP_POLICY_BUFFER_ALL: 1000,
}


@dataclass
class _Kept:
    schedule: Schedule
    served_until: datetime
    is_paused: bool = False
    last_run: str | None = None
    buffered: list[datetime] = field(default_factory=list)


class KitSchedules:
    def __init__(self, now: Callable[[], datetime]) -> None:
        self._now = now
        self._began = now()
        self._kept: dict[str, _Kept] = {}
        self._has_the_declared = False
        self._left_out: set[str] = set()

    async def call(self, rpc: Rpc, sdk: Client, send: Callable[[], Awaitable[Any]]) -> Any:
        """Handle one of the app's schedule RPCs."""
        request: Any = rpc.request
        id, kept = request.schedule_id, self._kept.get(request.schedule_id)
        if rpc.name in ("create_schedule", "update_schedule"):
            if not request.schedule.spec.structured_calendar and not request.schedule.spec.interval:
                return await send()  # A spec from the plain SDK, which only the server parses.
            request.schedule.state.limited_actions = True
            response = await send()
            self._kept[id] = kept = kept or _Kept(request.schedule, self._now())
            kept.schedule, kept.served_until = request.schedule, self._now()
            kept.is_paused |= request.schedule.state.paused
            return response
        if kept and rpc.name == "patch_schedule" and request.patch.HasField("trigger_immediately"):
            await self._fire(
                sdk, kept, self._now(), request.patch.trigger_immediately.overlap_policy
            )
            return api.PatchScheduleResponse()
        response = await send()
        if kept and rpc.name == "patch_schedule" and (request.patch.pause or request.patch.unpause):
            kept.is_paused, kept.served_until = bool(request.patch.pause), self._now()
        elif kept and rpc.name == "delete_schedule":
            del self._kept[id]
        elif kept and rpc.name == "describe_schedule":
            response.schedule.state.limited_actions = False
            for time in itertools.islice(times_after(kept.schedule.spec, self._now()), 10):
                response.info.future_action_times.add().FromDatetime(time)
        return response

    async def prepare(self, app: Application, until: datetime, *, are_wanted: bool) -> None:
        """Choose the schedules for an advance to that time."""
        if not self._has_the_declared:
            self._has_the_declared, sdk = True, recording_client(app.connection)
            for each in declared_in(app.registry):
                _, [recorded] = await record(sdk.create_schedule(each.id, build(app, each)))
                self._kept.setdefault(each.id, _Kept(recorded.request.schedule, self._began))
        self._left_out = set() if are_wanted else set(self._kept)
        for id, kept in list(self._kept.items()):
            times = times_after(kept.schedule.spec, kept.served_until)
            one_too_many = next(itertools.islice(times, _MOST_RUNS_OF_AN_ADVANCE, None), None)
            if (
                one_too_many
                and one_too_many <= until
                and not (kept.is_paused or id in self._left_out)
            ):
                message = "This advance leaves out the schedule %r, which is due over %d times."
                logger.warning(message, id, _MOST_RUNS_OF_AN_ADVANCE)
                self._left_out.add(id)
        for id in self._left_out:
            self._kept[id].served_until = until

    def next_due(self, until: datetime) -> tuple[datetime, str] | None:
        due = [
            (time, id)
            for id, kept in list(self._kept.items())
            for time in itertools.islice(times_after(kept.schedule.spec, kept.served_until), 1)
            if time <= until and not kept.is_paused
        ]
        return min(due, default=None)

    async def fire(self, sdk: Client, time: datetime, id: str) -> None:
        self._kept[id].served_until = time
        await self._fire(sdk, self._kept[id], time)

    async def start_a_buffered_run(self, sdk: Client) -> bool:
        for kept in list(self._kept.values()):
            if kept.buffered and not await _is_open(sdk, kept.last_run):
                await _start(sdk, kept, kept.buffered.pop(0))
                return True
        return False

    async def _fire(self, sdk: Client, kept: _Kept, time: datetime, overlap: int = 0) -> None:
        policy: Any = overlap or kept.schedule.policies.overlap_policy
        if policy == Overlap.SCHEDULE_OVERLAP_POLICY_ALLOW_ALL or not await _is_open(
            sdk, kept.last_run
        ):
            return await _start(sdk, kept, time)
        handle = sdk.get_workflow_handle(str(kept.last_run))
        if policy == Overlap.SCHEDULE_OVERLAP_POLICY_CANCEL_OTHER:
            await handle.cancel()
        elif policy == Overlap.SCHEDULE_OVERLAP_POLICY_TERMINATE_OTHER:
            await handle.terminate()
        elif len(kept.buffered) >= _BUFFERS.get(policy, 0):
            return None
        return kept.buffered.append(time)


async def _is_open(sdk: Client, id: str | None) -> bool:
    run = await unless_gone(sdk.get_workflow_handle(id).describe()) if id else None
    return bool(run and not run.close_time)


async def _start(sdk: Client, kept: _Kept, time: datetime) -> None:
    action = kept.schedule.action.start_workflow
    known = api.StartWorkflowExecutionRequest.DESCRIPTOR.fields_by_name
    fields = {field.name: value for field, value in action.ListFields() if field.name in known}
    request = api.StartWorkflowExecutionRequest(
        namespace=sdk.namespace, identity=sdk.identity, request_id=str(uuid.uuid4()), **fields
    )
    kept.last_run = request.workflow_id = f"{action.workflow_id}-{time:%Y-%m-%dT%H:%M:%SZ}"
    await sdk.workflow_service.start_workflow_execution(request, retry=True)
