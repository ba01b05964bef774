"""All that differs between the two outboxes: where the row is written."""

import functools
from collections.abc import Awaitable, Callable

from tenuto._app.application import Application
from tenuto._base.callers import call_site
from tenuto._base.generics import T
from tenuto._client.bridge import block_with_context
from tenuto._outbox.recording import RecordingClient, record


class AsyncWriter:
    def __init__(self, app: Application, session: object, using: str | None) -> None:
        self._app = app
        self._client = RecordingClient(app)
        self._within = app.require_databases().ajoin(session, using)

    async def _write(
        self, call: Callable[..., Awaitable[T]], /, *args: object, **options: object
    ) -> T:
        site = call_site()
        result, recorded = await record(call(*args, **options))
        await self._within(lambda transaction: recorded.write(self._app, transaction, site))
        return result


class Writer:
    def __init__(self, app: Application, session: object, using: str | None) -> None:
        self._app = app
        self._client = RecordingClient(app)
        self._join = functools.partial(app.require_databases().join, session, using)

    def _write(self, call: Callable[..., Awaitable[T]], /, *args: object, **options: object) -> T:
        result, recorded = block_with_context(self._app, lambda: record(call(*args, **options)))
        recorded.write(self._app, self._join(), call_site())
        return result
