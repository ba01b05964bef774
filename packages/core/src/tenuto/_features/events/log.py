"""The workflow that keeps another's events. Change it only behind `workflow.patched`.

Events would use up the signals and the bytes that the server allows a run, and a run that is stuck
answers no query. So they go to this workflow, which continues as new whenever it must.

The SDK's `workflow_streams` keeps events in the user's own run. Every workflow would have to opt
in and to continue as new, and its readers poll with updates, which add to the history.
"""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue, RetryPolicy

from tenuto._base.generics import Function
from tenuto._features.events.appending import APPEND, LOG, Owner
from tenuto._features.events.live import Live, Senders
from tenuto._features.events.messages import Entry, Task
from tenuto._features.events.verdicts import was_accepted
from tenuto._payloads.packing import PART_BYTES, packed, unpacked

_JUDGE = "tenuto.log.judge.v1"
_HAS_ENDED = "tenuto.log.has_ended.v1"

_LONG_HISTORY, _LARGE_HISTORY = 2000, 4_000_000
_FIRST_LOOK, _LAST_LOOK = 10, 86_400
"""The seconds of quiet after which it looks whether its owner has ended."""
# A repeat follows its original within moments, so the latest senders are enough to know it by.
_MOST_REMEMBERED_SENDERS = 2000


@workflow.defn(name=LOG, sandboxed=False)
class Log:
    @workflow.init
    def __init__(self, owner: Owner, senders: Senders | None = None, waiting: bytes = b"") -> None:
        self._live = Live.of_this_run()
        self._live.senders = senders or {}
        self._waiting = unpacked(Payload(data=waiting)) if waiting else []
        """The entries that have not been taken yet, in the order of their arrival."""
        self._live.is_behind = bool(self._waiting)
        self._arrivals = 0

    @workflow.run
    async def run(self, owner: Owner, senders: Senders | None = None, waiting: bytes = b"") -> None:
        watching = asyncio.create_task(self._wait_for_the_end(owner))
        while True:
            await workflow.wait_condition(lambda: bool(self._waiting) or watching.done())
            if not self._waiting:
                return
            await self._take_those_that_wait(owner)
            if _has_a_long_history() and sum(e.ByteSize() for e in self._waiting) < PART_BYTES:
                latest = dict([*self._live.senders.items()][-_MOST_REMEMBERED_SENDERS:])
                workflow.continue_as_new(args=[owner, latest, packed(self._waiting).data])

    @workflow.signal(name=APPEND)
    def append(self, entry: RawValue) -> None:
        self._waiting.append(entry.payload)
        self._arrivals += 1
        self._live.is_behind = True

    async def _take_those_that_wait(self, owner: Owner) -> None:
        entries = [*map(Entry.read, self._waiting)]
        tasks = [*dict.fromkeys(Task(*each.task) for each in entries if each.task)]
        verdicts = dict(zip(tasks, await _ask(_JUDGE, owner, tasks) if tasks else (), strict=True))
        for entry in entries:
            if not entry.task or verdicts[Task(*entry.task)]:
                self._live.events += self._live.hear(entry, entry.progress_at)
        del self._waiting[: len(entries)]
        self._live.is_behind = bool(self._waiting)

    async def _wait_for_the_end(self, owner: Owner) -> None:
        pause = _FIRST_LOOK
        while True:
            before = self._arrivals
            await workflow.sleep(pause)
            if self._arrivals != before:
                pause = _FIRST_LOOK
            elif await _ask(_HAS_ENDED, owner):
                return
            else:
                pause = min(2 * pause, _LAST_LOOK)


def _has_a_long_history() -> bool:
    info = workflow.info()
    return (
        info.get_current_history_length() > _LONG_HISTORY
        or info.get_current_history_size() > _LARGE_HISTORY
    )


async def _ask(name: str, *args: object) -> Any:
    return await workflow.execute_activity(
        name,
        args=args,
        task_queue=workflow.info().task_queue,
        start_to_close_timeout=timedelta(seconds=15),
        retry_policy=RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(seconds=5)),
    )


def log_activities(sdk: Client) -> list[Function]:
    @activity.defn(name=_JUDGE)
    async def judge(owner: Owner, tasks: list[Task]) -> Sequence[bool]:
        return await asyncio.gather(*(was_accepted(sdk, owner.id, each) for each in tasks))

    @activity.defn(name=_HAS_ENDED)
    async def has_ended(owner: Owner) -> bool:
        return await owner.has_ended(sdk)

    return [judge, has_ended]
