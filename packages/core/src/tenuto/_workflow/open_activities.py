"""The activities that a run waits for, as its commands and their resolutions show them."""

from collections.abc import Iterable
from typing import NamedTuple

from temporalio.api.common.v1 import Payload

from tenuto._sdk.bridge import ResolveActivity, WorkflowCommand


class Scheduled(NamedTuple):
    type: str
    id: str


class OpenActivities:
    def __init__(self) -> None:
        self._by_number: dict[int, Scheduled] = {}
        self._resolving: list[tuple[Scheduled, Payload]] = []

    @property
    def count(self) -> int:
        return len(self._by_number)

    def note_commands(self, commands: Iterable[WorkflowCommand]) -> None:
        self._resolving.clear()
        for command in commands:
            for each in (command.schedule_activity, command.schedule_local_activity):
                if each.seq:
                    self._by_number[each.seq] = Scheduled(each.activity_type, each.activity_id)

    def resolve(self, job: ResolveActivity) -> Scheduled | None:
        if scheduled := self._by_number.pop(job.seq, None):
            self._resolving.append((scheduled, job.result.completed.result))
        return scheduled

    def that_returned(self, payload: Payload) -> str | None:
        return next((each.type for each, result in self._resolving if result == payload), None)
