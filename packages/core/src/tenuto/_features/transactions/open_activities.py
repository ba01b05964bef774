"""The activities that a run waits for, as its commands and their resolutions show them."""

from collections.abc import Iterable
from typing import NamedTuple

from temporalio.api.common.v1 import Payload
from temporalio.bridge.proto.workflow_activation import ResolveActivity
from temporalio.bridge.proto.workflow_commands import WorkflowCommand

from tenuto._features.transactions.call_notes import HEADER, CallNote, Calls


class Scheduled(NamedTuple):
    type: str
    id: str
    name: str | None
    """That of a local call."""
    is_replayed: bool


class OpenActivities:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._by_number: dict[int, Scheduled] = {}
        self._resolving: list[tuple[Scheduled, Payload]] = []

    @property
    def count(self) -> int:
        return len(self._by_number)

    def note_commands(self, commands: Iterable[WorkflowCommand], *, is_replayed: bool) -> None:
        self._resolving.clear()
        for command in commands:
            for each in (command.schedule_activity, command.schedule_local_activity):
                if each.seq:
                    name = CallNote.read(each.headers).name
                    scheduled = Scheduled(each.activity_type, each.activity_id, name, is_replayed)
                    self._by_number[each.seq] = scheduled

    def resolve(self, job: ResolveActivity) -> Scheduled | None:
        """Raises if a local call is about to get the result of another."""
        scheduled, result = self._by_number.pop(job.seq, None), job.result.completed.result
        if scheduled is None:
            return None
        self._resolving.append((scheduled, result))
        recorded = result.metadata.get(HEADER, b"").decode()
        if recorded and recorded != scheduled.name:
            if not scheduled.is_replayed:
                raise RuntimeError(
                    f"A local call of {scheduled.type} got the result of one from before its task "
                    "failed. The task runs again."
                )
            self._calls.note_recorded(scheduled.type, recorded)
        return scheduled

    def that_returned(self, payload: Payload) -> str | None:
        return next((each.type for each, result in self._resolving if result == payload), None)
