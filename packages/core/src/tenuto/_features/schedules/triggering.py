"""Triggering a schedule, and finding out whether the server ran it."""

import asyncio

from temporalio.client import ScheduleHandle, ScheduleOverlapPolicy

from tenuto._base.clocks import monotonic
from tenuto._base.errors import TenutoError

_PATIENCE_SECONDS = 3
_SKIPPED = "The schedule was not run, since its last run is still open."


async def run_now(handle: ScheduleHandle) -> str:
    """Trigger a schedule and say what happened, since the server may accept a run, then skip it."""
    before = await handle.describe()
    policy, is_busy = before.schedule.policy.overlap, bool(before.info.running_actions)
    if is_busy and policy is ScheduleOverlapPolicy.SKIP:
        raise TenutoError(_SKIPPED)
    await handle.trigger()
    if is_busy and policy.name.startswith("BUFFER"):
        return "The schedule will run when its last run has ended."
    deadline = monotonic() + _PATIENCE_SECONDS
    while monotonic() < deadline:
        now = (await handle.describe()).info
        if now.num_actions > before.info.num_actions:
            return "Ran it now."
        if now.num_actions_skipped_overlap > before.info.num_actions_skipped_overlap:
            raise TenutoError(_SKIPPED)
        await asyncio.sleep(0.05)
    return "Asked for a run, which has not begun yet."
