"""`tenuto.Semaphore`, as its callers see it. Histories hold what this does.

Each key has a workflow that keeps its line. A caller asks it through a local activity, since a
workflow can't start and signal another in one step, and is let in by a signal.
"""

import asyncio
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, FailureError

from tenuto._base.errors import TenutoError
from tenuto._features.events.live import Live
from tenuto._features.limits.lines import ANSWER, ASK, LEAVE, TELL, Ticket
from tenuto._features.limits.names import line_id
from tenuto._sdk.workflows import is_being_evicted, notes_of_this_run
from tenuto._workflow.blocks import (
    ActivityInput,
    Block,
    ends_the_workflow,
    no_blocks,
    wait_despite_cancellation,
)

_LONGEST_KEY_BYTES = 900
_FIRST_REMINDER, _LAST_REMINDER = timedelta(minutes=5), timedelta(days=1)
_Cancellation = workflow.ActivityCancellationType
_places: ContextVar[tuple["_Place", ...]] = ContextVar("tenuto_places", default=())


@dataclass(frozen=True)
class Semaphore:
    """At most `limit` holders of `key`, over all workflows and workers, first come first served.

    Use it in a workflow with `async with`, or as the option `semaphore=` of an activity.
    """

    key: str
    """What its callers share, such as "tenant-7"."""
    limit: int = 1
    """This caller gets in only while the holders are fewer than its limit, and than theirs."""

    def __post_init__(self) -> None:
        if not isinstance(self.key, str) or not 0 < len(self.key.encode()) <= _LONGEST_KEY_BYTES:
            raise ValueError(f"A semaphore's key must be text of 1 to {_LONGEST_KEY_BYTES} bytes.")
        if type(self.limit) is not int or self.limit < 1:
            raise ValueError("A semaphore's limit must be a whole number, 1 or more.")

    async def __aenter__(self) -> None:
        if not workflow.in_workflow():
            raise TenutoError(
                "Only a workflow can hold a Semaphore. For a job, use with_options(semaphore=...)."
            )
        place = _Place(self)
        await place.take()
        _places.set((*_places.get(), place))

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, GeneratorExit):
            return  # Its run is being collected, in whatever context is current.
        *outer, place = _places.get()
        _places.set(tuple(outer))
        await place.give_up(error)


@dataclass
class _Caller:
    """One run's dealings with semaphores."""

    last_number: int = 0
    answers: dict[tuple[str, int], str | None] = field(default_factory=dict)
    """The answers by key and number: None while one waits, and then why it was refused, if so."""

    @classmethod
    def of_this_run(cls) -> "_Caller":
        notes = notes_of_this_run()
        if ANSWER not in notes:
            notes[ANSWER] = cls()
            workflow.set_signal_handler(ANSWER, notes[ANSWER].hear)
        caller: _Caller = notes[ANSWER]
        return caller

    def hear(self, key: str, number: int, refusal: str) -> None:
        if (key, number) in self.answers:
            self.answers[key, number] = refusal
        elif not refusal:
            # It has left, or asked in a task that failed. Then it must ask under another number.
            self.last_number = max(self.last_number, number)
            _leave(key, _ticket(number, 1))


class _Place(Block):
    def __init__(self, semaphore: Semaphore) -> None:
        super().__init__()
        self._key, self._caller = semaphore.key, _Caller.of_this_run()
        self._caller.last_number += 1
        self._ticket = _ticket(self._caller.last_number, semaphore.limit)
        self._name = (self._key, self._ticket.number)

    async def take(self) -> None:
        answers, awaited = self._caller.answers, Live.of_this_run().semaphores
        answers[self._name] = None
        awaited.append(self._key)
        try:
            await self._ask_until_answered()
            if refusal := answers[self._name]:
                raise ApplicationError(refusal, type="SemaphoreFull", non_retryable=True)
        except BaseException as error:
            await self.give_up(error)
            raise
        finally:
            awaited.remove(self._key)
        self._open()

    async def _ask_until_answered(self) -> None:
        """Asking again costs no place in line, and mends a reset or a line that was terminated."""
        answers, patience = self._caller.answers, _FIRST_REMINDER
        while answers[self._name] is None:
            await _tell(self._key, ASK, self._ticket)
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: answers[self._name] is not None, timeout=patience
                )
            patience = min(2 * patience, _LAST_REMINDER)

    async def give_up(self, error: BaseException | None) -> None:
        if isinstance(error, GeneratorExit) or is_being_evicted():
            return
        self._close()
        is_bug = isinstance(error, Exception) and not ends_the_workflow(error)
        # An activity that is being cancelled still does what the limit is for.
        stopping = [step for step in self._steps if step.is_stopping and not is_bug]
        was_cancelled = await wait_despite_cancellation(lambda: all(s.has_ended for s in stopping))
        del self._caller.answers[self._name]
        leaving = _leave(self._key, self._ticket)
        if not is_bug:  # A bug fails the task that would send it, unless the workflow catches it.
            await asyncio.shield(leaving)
        if was_cancelled:
            raise asyncio.CancelledError

    def _adjust(self, input: ActivityInput, *, is_own: bool) -> None:
        if input.cancellation_type is _Cancellation.TRY_CANCEL:
            input.cancellation_type = _Cancellation.WAIT_CANCELLATION_COMPLETED


def _ticket(number: int, limit: int) -> Ticket:
    return Ticket(workflow.info().workflow_id, workflow.info().run_id, number, limit)


def _leave(key: str, ticket: Ticket) -> asyncio.Task[None]:
    async def leave() -> None:
        try:
            await workflow.get_external_workflow_handle(line_id(key)).signal(LEAVE, ticket)
        except FailureError:  # Its line has closed, or takes no signal just now.
            await _tell(key, LEAVE, ticket)

    with no_blocks():
        return asyncio.create_task(leave())


async def _tell(key: str, signal: str, ticket: Ticket) -> None:
    with no_blocks():
        telling = workflow.start_local_activity(
            TELL,
            args=[key, signal, ticket],
            start_to_close_timeout=timedelta(seconds=30),
            retry_policy=RetryPolicy(timedelta(seconds=0.1), 2, timedelta(seconds=5)),
        )
    await asyncio.shield(telling)
