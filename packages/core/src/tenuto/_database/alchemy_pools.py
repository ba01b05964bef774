"""Replacing a pooled connection whose state an attempt has changed, before anyone reuses it."""

import functools

from sqlalchemy import Connection, Engine, Pool, QueuePool, event, exc
from sqlalchemy.pool import ConnectionPoolEntry
from temporalio import activity

from tenuto._database.session_state import changes_the_connection

_CHANGED_BY = "tenuto.changed_by"


@functools.cache
def keep_state_within_attempts() -> None:
    @event.listens_for(Engine, "before_cursor_execute")
    def notice(connection: Connection, cursor: object, sql: str, *rest: object) -> None:
        # Other pools keep no connections, or hold an in-memory database, which would be lost.
        is_pooled = isinstance(connection.engine.pool, QueuePool)
        if activity.in_activity() and is_pooled and changes_the_connection(sql):
            connection.info[_CHANGED_BY] = activity.info().task_token

    @event.listens_for(Pool, "checkout")
    def replace(_: object, entry: ConnectionPoolEntry, proxy: object) -> None:
        token = activity.info().task_token if activity.in_activity() else None
        if entry.info.get(_CHANGED_BY, token) != token:
            raise exc.DisconnectionError("An activity has changed this connection's state.")
