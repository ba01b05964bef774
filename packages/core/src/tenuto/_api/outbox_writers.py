"""All that differs between the two outboxes: where the rows are written."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from tenuto._api.async_client import AsyncClient
from tenuto._api.async_handles import AsyncWorkflowHandle
from tenuto._api.handles import WorkflowHandle
from tenuto._app.application import Application
from tenuto._base.callers import call_site
from tenuto._base.generics import T
from tenuto._client.bridge import block_with_context, refuse_to_block
from tenuto._features.jobs.starts import JobStart
from tenuto._features.outbox.batched_jobs import awrite_batched, write_batched
from tenuto._features.outbox.recorder import Recorded, record
from tenuto._features.outbox.recording import write_all, write_within
from tenuto._features.outbox.terms import Terms

AsyncJobHandle: TypeAlias = AsyncWorkflowHandle[Any, T]
JobHandle: TypeAlias = WorkflowHandle[Any, T]
_Call: TypeAlias = Callable[..., Awaitable[T]]


class AsyncWriter:
    def __init__(self, app: Application, session: object, using: str | None) -> None:
        self._app, self._client = app, AsyncClient(app)._recording()
        self._within = app.require_databases().ajoin(session, using)

    async def _write(self, call: _Call[T], /, *args: object, **options: object) -> T:
        return (await self._record(Terms(), call, *args, **options))[0]

    async def _write_batched(self, job: JobStart) -> None:
        await awrite_batched(job, self._within)

    async def _write_job(self, job: JobStart) -> AsyncJobHandle[Any]:
        if job.is_heard:
            await self._within(job.tell_hooks)
        handle, start = await self._record(Terms(), self._client._start_job, job)
        return handle._once_sent(start)

    async def _record(
        self, terms: Terms, call: _Call[T], /, *args: object, **options: object
    ) -> tuple[T, Recorded]:
        return await write_within(self._app, self._within, terms, call(*args, **options))


class Writer:
    def __init__(self, app: Application, session: object, using: str | None) -> None:
        self._app, self._client = app, AsyncClient(app)._recording()
        self._join = functools.partial(app.require_databases().join, session, using)

    def _write(self, call: _Call[T], /, *args: object, **options: object) -> T:
        return self._record(Terms(), call, *args, **options)[0]

    def _write_batched(self, job: JobStart) -> None:
        refuse_to_block()
        write_batched(job, self._join())

    def _write_job(self, job: JobStart) -> JobHandle[Any]:
        if job.is_heard:
            refuse_to_block()
            job.tell_hooks(self._join())
        handle, start = self._record(Terms(), self._client._start_job, job)
        return WorkflowHandle(handle._once_sent(start))

    def _record(
        self, terms: Terms, call: _Call[T], /, *args: object, **options: object
    ) -> tuple[T, Recorded]:
        result, requests = block_with_context(self._app, lambda: record(call(*args, **options)))
        write_all(self._app, requests, terms, call_site(), self._join())
        return result, requests[0]
