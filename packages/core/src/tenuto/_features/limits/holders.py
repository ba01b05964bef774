"""Who holds a semaphore, for a page that must not wait long for it."""

import asyncio
from contextlib import suppress

from temporalio.client import Client

from tenuto._features.events.live_state import NO_ANSWER, PATIENCE_SECONDS
from tenuto._features.limits.names import HOLDERS, line_id


async def holders_of(sdk: Client, keys: list[str]) -> dict[str, list[str]]:
    """The ids of those that hold each semaphore, as far as that is answered in time."""
    holders: dict[str, list[str]] = {key: [] for key in keys}
    with suppress(*NO_ANSWER):
        async with asyncio.timeout(PATIENCE_SECONDS):
            for key in holders:
                holders[key] = await sdk.get_workflow_handle(line_id(key)).query(HOLDERS)
    return holders
