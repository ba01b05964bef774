"""Under `--dev`, an attempt that stands at a debugger's prompt has as long as it takes."""

import asyncio
import logging
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.api.workflowservice.v1 import UpdateActivityOptionsRequest
from temporalio.client import Client
from temporalio.service import RPCError

from tenuto._base.loops import apart
from tenuto._worker.attempt import Attempt
from tenuto._worker.lateness import handle_of_this_attempt

logger = logging.getLogger("tenuto.worker")

_PROMPTS = ("builtins.breakpoint", "pdb.Pdb")
_PATIENCE = timedelta(days=1)
_TIMEOUTS = ("start_to_close_timeout", "schedule_to_close_timeout", "heartbeat_timeout")


class Prompts:
    """Hears of a prompt through an audit hook, which leaves the debugger in the app's frame."""

    def __init__(self) -> None:
        self.tell: Callable[[], None] = lambda: None

    def listen(self) -> None:
        sys.addaudithook(lambda event, _: self.tell() if event in _PROMPTS else None)


prompts = Prompts()


def hold(sdk: Client, attempts: Iterable[Attempt]) -> None:
    """Lift their timeouts, here and on the server. A prompt may be blocking the worker's loop."""
    new = [each for each in attempts if not each.is_held]
    for each in new:
        each.is_held = True

    async def lift_all() -> None:
        await asyncio.gather(*(_lift(sdk, each) for each in new if not each.start.is_local))

    apart(lift_all())


async def report_directly(sdk: Client, result: object, failure: BaseException | None) -> None:
    """The SDK's core would drop the outcome, since it keeps the timeouts that it first saw."""
    if failure is None or isinstance(failure, Exception):
        handle = handle_of_this_attempt(sdk)
        with suppress(RPCError):  # It has been cancelled, or the server kept its timeouts.
            await (handle.fail(failure) if failure else handle.complete(result))
        activity.raise_complete_async()


async def _lift(sdk: Client, attempt: Attempt) -> None:
    start = attempt.start
    request = UpdateActivityOptionsRequest(
        namespace=sdk.namespace, execution=start.workflow_execution, id=start.activity_id
    )
    for name in _TIMEOUTS:
        getattr(request.activity_options, name).FromTimedelta(_PATIENCE)
        request.update_mask.paths.append(name)
    try:
        await sdk.workflow_service.update_activity_options(request)
    except RPCError as error:
        logger.warning("%s may time out at the prompt: %s", start.activity_type, error)
