"""`transactional=True`: the body's writes and its result are committed together."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from temporalio import activity
from temporalio.api.common.v1 import Payload, Payloads
from temporalio.common import RawValue
from temporalio.exceptions import CancelledError

from tenuto._app.application import Application
from tenuto._database.hazards import WriteGuard
from tenuto._database.stores import Transaction, dialect_for
from tenuto._definitions.records import ActivityRecord
from tenuto._features.transactions.keys import call_key, note_of
from tenuto._features.transactions.late_commits import confirm_wanted, pass_the_fence
from tenuto._features.transactions.table import ResultTable, Stored
from tenuto._worker.attempt import Attempt
from tenuto._worker.executors import Executor, Proceed
from tenuto._worker.lateness import TimedOutError

logger = logging.getLogger("tenuto.activity")


async def run_once(
    app: Application, record: ActivityRecord, attempt: Attempt, executor: Executor, proceed: Proceed
) -> object:
    call, databases = _OnceOnly(app, record, attempt), app.require_databases()
    guard = WriteGuard(str(record.name), record.behaviour.other_databases)
    begin = executor.transaction(databases, record.behaviour.using, attempt.seconds_left, guard)
    with suppress(_NothingStoredError), call.timing_out():
        async with begin as within:
            if (stored := await within(call.claim)) is not None:
                return attempt.keep(await executor.wait(call.decode(stored)))
            if note_of(attempt).only_looks:
                raise _NothingStoredError  # That rolls the claim back.
            result = await proceed()
            payload = await executor.wait(call.encode())
            await within(lambda transaction: call.store(transaction, payload))
            await executor.wait(confirm_wanted(app, attempt))
            return result
    return RawValue(Payload())


class _NothingStoredError(Exception):
    pass


class _OnceOnly:
    def __init__(self, app: Application, record: ActivityRecord, attempt: Attempt) -> None:
        self._converter = app.converter
        self._returns = record.signature.returns
        self._attempt = attempt
        self._info = activity.info()
        self._keys: list[str] = []
        self._has_claimed = False

    def claim(self, transaction: Transaction) -> Payload | None:
        """Take the call's key, or return what was stored under it."""
        table, info, note = _table(transaction), self._info, note_of(self._attempt)
        name = note.name or info.activity_id
        stored = self._take(table, name, name)
        result = stored.payload if stored else None
        if not stored and note.number:
            result = self._claim_by_number(table, name, note.number, note.events)
        self._has_claimed = True
        return result

    def _take(self, table: ResultTable, known_as: str, holder: str) -> Stored | None:
        key = call_key(self._info, known_as)
        stored = table.claim(key, self._info, holder)
        self._keys += [] if stored else [key]
        return stored

    def _claim_by_number(
        self, table: ResultTable, name: str, number: str, events: int | None
    ) -> Payload | None:
        """Claim a local call's number, and reuse its stored result if only the clock can differ.

        Workers that know a local call only by its number may also be running beside this one.
        """
        info, after = self._info, f" after {events} events"
        stored = self._take(table, number, name + (after if events else ""))
        if stored and (stored.call == number or stored.call.endswith(after)):
            table.store(self._keys[0], stored.payload)
            return stored.payload
        if stored:
            logger.warning(
                "A task of the workflow %r failed after a local call of %s had committed, and now "
                "makes another call in its place. Unless it also repeats that call with equal "
                "arguments, the write stays and the workflow won't know. Use execute() for calls "
                "whose arguments can change, or give each an activity_id.",
                info.workflow_id,
                info.activity_type,
            )
        return None

    def store(self, transaction: Transaction, payload: Payload) -> None:
        transaction.flush()
        table = _table(transaction)
        for key in self._keys:
            table.store(key, payload)
        pass_the_fence(table, self._attempt)

    async def encode(self) -> Payload:
        assert self._attempt.payload is not None
        payloads = await self._converter.encode([RawValue(self._attempt.payload)])
        self._attempt.check_size(Payloads(payloads=payloads).ByteSize())
        return payloads[0]

    async def decode(self, stored: Payload) -> object:
        return (await self._converter.decode([stored], [self._returns]))[0]

    @contextmanager
    def timing_out(self) -> Iterator[None]:
        """Turn an error after the deadline, when the database ends a wait, into a timeout."""
        try:
            yield
        except (TimedOutError, CancelledError, _NothingStoredError):
            raise
        except Exception as error:
            if self._attempt.seconds_left > 0:
                raise
            waited = "" if self._has_claimed else " while it waited for an earlier attempt's lock"
            raise TimedOutError(f"has timed out{waited}") from error


def _table(transaction: Transaction) -> ResultTable:
    return ResultTable(transaction.execute, dialect_for(transaction.store))
