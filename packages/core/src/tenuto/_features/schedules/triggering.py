"""Running a schedule now, and finding out what the server made of that."""

import asyncio
import time

from temporalio.client import ScheduleHandle, ScheduleOverlapPolicy

from tenuto._base.errors import TenutoError

_PATIENCE_SECONDS = 3
_SKIPPED = "It was not run, since its last run is still open."


async def run_now(handle: ScheduleHandle) -> str:
    """Returns what happened, in a sentence. The server accepts a run that it then skips."""
    before = await handle.describe()
    policy, is_busy = before.schedule.policy.overlap, bool(before.info.running_actions)
    if is_busy and policy is ScheduleOverlapPolicy.SKIP:
        raise TenutoError(_SKIPPED)
    await handle.trigger()
    if is_busy and policy.name.startswith("BUFFER"):
        return "It will run when its last run has ended."
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        now = (await handle.describe()).info
        if now.num_actions > before.info.num_actions:
            return "Ran it now."
        if now.num_actions_skipped_overlap > before.info.num_actions_skipped_overlap:
            raise TenutoError(_SKIPPED)
        await asyncio.sleep(0.05)
    return "Asked for a run, which has not begun yet."
