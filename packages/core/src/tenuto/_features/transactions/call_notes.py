"""What a workflow tells each call of an activity, so that its writes happen once and in time.

A local activity runs before its call is in the history. If the workflow's task then fails, the
code runs again, and may make other calls or the same in another order. So a call is known by its
number only where nothing but the clock can differ, and else by its arguments.
"""

import asyncio
import functools
import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import NamedTuple, Self

from temporalio import worker, workflow
from temporalio.api.common.v1 import Payload

from tenuto._definitions.registry import Registry
from tenuto._features.transactions.resets import restore_keys
from tenuto._payloads.leaves import children
from tenuto._payloads.shapes import METADATA_KEY as SHAPES_KEY
from tenuto._sdk.bridge import WorkflowActivation, WorkflowActivationCompletion
from tenuto._sdk.workflows import next_activity_number
from tenuto._workflow.blocks import ActivityInput, open_blocks
from tenuto._workflow.run_state import STABLE_VALUES, Errand, RunState, StartActivity

HEADER = "tenuto-call-v1"
"""The note's header, and the key of the call's name in a local call's result's metadata."""
UNDOES = "tenuto-undo-v1"
"""An empty header that marks a saga's compensation in the history."""

_TIME = re.compile(rb"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{6})|(\d{10}[\d.]*)")

_compensated: ContextVar[Collection[object] | None] = ContextVar("tenuto_undoing", default=None)


class Fence(NamedTuple):
    """A transactional call that must not commit any more, and the database where it would."""

    token: str
    using: str | None


class CallNote(NamedTuple):
    """What a workflow tells one call of an activity, in a header."""

    name: str | None = None
    """A local call's name, which doesn't depend on the order of calls."""
    number: str | None = None
    """The SDK's number for a local call that was given no id. A long back-off changes its id."""
    is_in_line: bool = False
    """Whether the call's number stays the same if the workflow task runs again."""
    events: int | None = None
    """The run's number of events so far, or None if the same events could lead to other calls."""
    token: str | None = None
    """The token with which a later call can fence this one off."""
    fences: Sequence[Fence] = ()
    only_looks: bool = False
    """Whether the attempt only gives what an earlier one has committed, or an empty payload."""

    @classmethod
    def read(cls, headers: Mapping[str, Payload]) -> Self:
        if HEADER not in headers:
            return cls()
        note = json.loads(headers[HEADER].data)
        note["fences"] = [Fence(*each) for each in note.get("fences", ())]
        return cls(**note)

    @property
    def known_as(self) -> str | None:
        return self.number if self.number and self.is_in_line else self.name

    def add_to(self, headers: Mapping[str, Payload]) -> Mapping[str, Payload]:
        note = {name: value for name, value in self._asdict().items() if value}
        if not note:
            return headers
        payload = Payload(metadata={"encoding": b"json/plain"}, data=json.dumps(note).encode())
        return {**headers, HEADER: payload}


@contextmanager
def compensating(steps: Collection[object]) -> Iterator[None]:
    """Make every activity in this block carry the fences, including those of open `steps`."""
    outer = _compensated.get()
    _compensated.set(steps)
    try:
        yield
    finally:
        _compensated.set(outer)


class _LocalCall(NamedTuple):
    activity: str
    name: str | None
    is_replayed: bool


class Calls(RunState):
    """Tracks one run's activity calls, to name them and to fence off those that it gives up."""

    def __init__(self, info: workflow.Info, *, hears_events: bool) -> None:
        self.takes_messages = not hears_events
        """Whether a signal, an update or a cancellation could come between two calls."""
        self.may_diverge = not hears_events
        """Whether the run has been concurrent, or has used a non-transactional local result."""
        self.events = 0
        self._latest: asyncio.Future[object] | None = None
        self._times_made: Counter[str] = Counter()
        self._clock_readings: set[bytes] = set()
        self._kept: set[Fence] = set()
        self._unsettled: dict[asyncio.Future[object], Fence] = {}
        self._local_calls: dict[int, _LocalCall] = {}
        self._info, self._has_been_reset = info, False

    def before(self, activation: WorkflowActivation) -> None:
        for job in activation.jobs:
            kind, resolved = job.WhichOneof("variant"), job.resolve_activity
            if call := self._local_calls.pop(resolved.seq, None):
                self._check_result(call, resolved.result.completed.result)
            self.takes_messages |= kind == "cancel_workflow"
            self._has_been_reset |= kind == "update_random_seed"
            is_a_marker = job.notify_has_patch.patch_id == STABLE_VALUES
            self.events += kind != "query_workflow" and not (resolved.is_local or is_a_marker)

    def after(
        self, activation: WorkflowActivation, completion: WorkflowActivationCompletion
    ) -> Errand | None:
        for call in (each.schedule_local_activity for each in completion.successful.commands):
            if call.seq:
                name = CallNote.read(call.headers).name
                self._local_calls[call.seq] = _LocalCall(
                    call.activity_type, name, activation.is_replaying
                )
        if not self._has_been_reset:
            return None
        commands = completion.successful.commands
        calls = [each.schedule_activity for each in commands if each.HasField("schedule_activity")]
        self._has_been_reset = not calls
        is_due = calls and not activation.is_replaying
        return functools.partial(restore_keys, self._info, calls) if is_due else None

    def note_branch(self) -> None:
        self.may_diverge = True

    def note_handler(self) -> None:
        self.takes_messages = True

    def start_activity(
        self, input: ActivityInput, proceed: StartActivity, registry: Registry, *, is_own: bool
    ) -> workflow.ActivityHandle[object]:
        record = registry.activities_by_name.get(input.activity)
        is_transactional = bool(record and record.behaviour.transactional)
        note = self._describe(input, is_own=is_own, is_transactional=is_transactional)
        input.headers = note.add_to(input.headers)
        if _compensated.get() is not None:
            input.headers = {
                **input.headers,
                UNDOES: Payload(metadata={"encoding": b"binary/null"}),
            }
        handle = proceed(input)
        is_abandoned = input.cancellation_type is workflow.ActivityCancellationType.ABANDON
        fence = Fence(note.token, record.behaviour.using) if note.token and record else None
        is_exempt = is_abandoned and not open_blocks.get()
        self._follow(handle, note, None if is_exempt else fence, is_kept=is_abandoned)
        return handle

    def _check_result(self, call: _LocalCall, result: Payload) -> None:
        """Raise if a local call is about to get the result of another."""
        recorded = result.metadata.get(HEADER, b"").decode()
        if recorded and recorded != call.name:
            if not call.is_replayed:
                raise RuntimeError(
                    f"A local call of {call.activity} got the result of one from before its task "
                    "failed. The task runs again."
                )
            self._note_recorded(call.activity, recorded)

    def _note_recorded(self, activity: str, name: str) -> None:
        """Count the name that a replayed call ran under, though the code now gives it another."""
        base, _, times = name.partition(" #")
        key = f"{activity} {base}"
        self._times_made[key] = max(self._times_made[key], int(times or 0) + 1)

    def note_clock(self, nanoseconds: int) -> None:
        seconds = nanoseconds / 1e9
        fraction = datetime.fromtimestamp(seconds, UTC).microsecond
        self._clock_readings |= {b"%d" % nanoseconds, b"%r" % seconds}
        self._clock_readings |= {b".%06d" % fraction} if fraction else set()

    def _describe(self, input: ActivityInput, *, is_own: bool, is_transactional: bool) -> CallNote:
        if self._latest and not self._latest.done():
            self.may_diverge = True
        number = str(next_activity_number())
        note = CallNote()
        if isinstance(input, worker.StartLocalActivityInput):
            note = CallNote(
                name=self._name(input),
                number=None if input.activity_id else number,
                is_in_line=not (self.takes_messages or self.may_diverge),
                events=None if self.may_diverge else self.events,
            )
        if is_transactional:
            token = f"{input.activity} {note.known_as}" if note.name else number
            note = note._replace(token=token)
        steps = _compensated.get()
        if is_transactional or (is_own and steps is not None):
            note = note._replace(fences=list(self._fences(steps)))
        return note

    def _follow(
        self, handle: asyncio.Future[object], note: CallNote, fence: Fence | None, *, is_kept: bool
    ) -> None:
        """Track a call until it settles. With `is_kept`, only a saga's compensation fences it."""
        self._latest = handle
        if fence:
            self._unsettled[handle] = fence
            self._kept |= {fence} if is_kept else set()
        if fence or note.fences or note.name:
            handle.add_done_callback(lambda _: self._settle(handle, note))

    def _settle(self, handle: asyncio.Future[object], note: CallNote) -> None:
        if handle.cancelled():
            return
        error = handle.exception()
        # A transactional call gives its stored result again. Any other may give another.
        if note.name and not note.token and (error or handle.result() is not None):
            self.may_diverge = True
        # Only a success shows that its last attempt had the lock, so no earlier one can commit.
        if error is None:
            self._unsettled.pop(handle, None)
        if error is None and note.fences:
            self._unsettled = {h: f for h, f in self._unsettled.items() if f not in note.fences}

    def _fences(self, undone: Collection[object] | None) -> Iterable[Fence]:
        for handle, fence in self._unsettled.items():
            is_given_up = handle.done() or handle in (undone or ())
            if is_given_up and (undone is not None or fence not in self._kept):
                yield fence

    def _name(self, input: worker.StartLocalActivityInput) -> str:
        name = (input.activity_id or self._digest(input.args)).replace(" #", " %23")
        name = f"id {name}" if input.activity_id and name.isdigit() else name  # Not a number.
        times = self._times_made[f"{input.activity} {name}"]
        self._times_made[f"{input.activity} {name}"] += 1
        return f"{name} #{times}" if times else name

    def _digest(self, args: Sequence[object]) -> str:
        """Hash the arguments without what differs in a repeated task: clock and order of sets."""
        digest = hashlib.sha256()
        for value in args:
            payload = workflow.payload_converter().to_payloads([value])[0]
            data = payload.data
            if self._clock_readings:
                data = _TIME.sub(self._unless_from_the_clock, data)
            if data[:1] in (b"[", b"{") and _holds_set(value):
                data = json.dumps(_in_order(json.loads(data))).encode()
            digest.update(b"%d:%b" % (len(data), data))
            digest.update(payload.metadata.get(SHAPES_KEY, b""))
        return digest.hexdigest()[:32]

    def _unless_from_the_clock(self, time: re.Match[bytes]) -> bytes:
        # `workflow.now() + timedelta(days=30)` still has the clock's microseconds.
        return b"0" if (time[1] or time[2]) in self._clock_readings else time[0]


def _holds_set(value: object) -> bool:
    return isinstance(value, set | frozenset) or any(map(_holds_set, children(value)))


def _in_order(tree: object) -> object:
    if isinstance(tree, dict):
        return {key: _in_order(item) for key, item in tree.items()}
    return sorted(map(_in_order, tree), key=json.dumps) if isinstance(tree, list) else tree
