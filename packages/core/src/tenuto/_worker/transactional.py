"""`transactional=True`: the body's writes and its result are committed together.

Both managers give `(result,)` if an earlier attempt has committed, and else `()`.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from tenuto._application import Application
from tenuto._client.loops import run_blocking
from tenuto._database import result_table
from tenuto._definitions.records import ActivityRecord
from tenuto._worker.attempt import Attempt, idempotency_key


@contextmanager
def once(app: Application, record: ActivityRecord, attempt: Attempt) -> Iterator[tuple[Any, ...]]:
    key = idempotency_key()
    with app.require_databases().begin(record.behaviour.using) as transaction:
        if (stored := result_table.claim(transaction.execute, key, activity.info())) is not None:
            yield run_blocking(_decode(app, record, stored))
            return
        yield ()
        result_table.store(transaction.execute, key, run_blocking(_encode(app, attempt)))


@asynccontextmanager
async def aonce(
    app: Application, record: ActivityRecord, attempt: Attempt
) -> AsyncIterator[tuple[Any, ...]]:
    key, info = idempotency_key(), activity.info()
    async with app.require_databases().abegin(record.behaviour.using) as within:
        stored = await within(lambda own: result_table.claim(own.execute, key, info))
        if stored is not None:
            yield await _decode(app, record, stored)
            return
        yield ()
        payload = await _encode(app, attempt)
        await within(lambda own: result_table.store(own.execute, key, payload))


async def _encode(app: Application, attempt: Attempt) -> Payload:
    assert attempt.payload is not None
    return (await app.converter.encode([RawValue(attempt.payload)]))[0]


async def _decode(app: Application, record: ActivityRecord, stored: Payload) -> tuple[Any, ...]:
    return tuple(await app.converter.decode([stored], [record.signature.returns]))
