"""All that differs between the two outboxes: where the rows are written."""

import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias

from tenuto._api.async_handles import AsyncWorkflowHandle
from tenuto._api.handles import WorkflowHandle
from tenuto._app.application import Application
from tenuto._base.callers import call_site
from tenuto._base.generics import T
from tenuto._client.bridge import block_with_context
from tenuto._database.stores import Transaction
from tenuto._features.jobs.handles import Unsent
from tenuto._features.outbox.recording import Recorded, RecordingClient, record
from tenuto._features.outbox.terms import Terms

AsyncJobHandle: TypeAlias = AsyncWorkflowHandle[Any, T]
JobHandle: TypeAlias = WorkflowHandle[Any, T]
_Call: TypeAlias = Callable[..., Awaitable[T]]


class _Writer:
    def __init__(self, app: Application) -> None:
        self._app = app
        self._client = RecordingClient(app)

    def _save(
        self, requests: Sequence[Recorded], terms: Terms, site: str, transaction: Transaction
    ) -> None:
        for request in requests:
            request.write(self._app, transaction, terms, site)

    def _awaiting(self, recorded: AsyncJobHandle[T], start: Recorded) -> AsyncJobHandle[T]:
        """A handle on the real connection, for a job that the outbox is yet to send."""
        returns, sdk = recorded._returns, self._app.connection.client
        real = sdk.get_workflow_handle(recorded.id, result_type=returns)
        handle: AsyncJobHandle[T] = AsyncWorkflowHandle(self._app, real, None)
        handle._items = recorded._items
        handle._unsent = None if self._app.is_offline else Unsent(start.request.identity, returns)
        return handle


class AsyncWriter(_Writer):
    def __init__(self, app: Application, session: object, using: str | None) -> None:
        super().__init__(app)
        self._within = app.require_databases().ajoin(session, using)

    async def _write(self, call: _Call[T], /, *args: object, **options: object) -> T:
        return (await self._record(Terms(), call, *args, **options))[0]

    async def _write_job(
        self, call: _Call[AsyncJobHandle[T]], /, *args: object, **options: object
    ) -> AsyncJobHandle[T]:
        return self._awaiting(*await self._record(Terms(), call, *args, **options))

    async def _record(
        self, terms: Terms, call: _Call[T], /, *args: object, **options: object
    ) -> tuple[T, Recorded]:
        site = call_site()
        result, requests = await record(call(*args, **options))
        await self._within(functools.partial(self._save, requests, terms, site))
        return result, requests[0]


class Writer(_Writer):
    def __init__(self, app: Application, session: object, using: str | None) -> None:
        super().__init__(app)
        self._join = functools.partial(app.require_databases().join, session, using)

    def _write(self, call: _Call[T], /, *args: object, **options: object) -> T:
        return self._record(Terms(), call, *args, **options)[0]

    def _write_job(
        self, call: _Call[AsyncJobHandle[T]], /, *args: object, **options: object
    ) -> JobHandle[T]:
        return WorkflowHandle(self._awaiting(*self._record(Terms(), call, *args, **options)))

    def _record(
        self, terms: Terms, call: _Call[T], /, *args: object, **options: object
    ) -> tuple[T, Recorded]:
        result, requests = block_with_context(self._app, lambda: record(call(*args, **options)))
        self._save(requests, terms, call_site(), self._join())
        return result, requests[0]
