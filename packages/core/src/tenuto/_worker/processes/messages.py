"""What a worker and its child say to each other. Both run one release, so it has no version."""

import asyncio
import pickle
import socket
from collections.abc import Sequence
from typing import NamedTuple, Self

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure


class Work(NamedTuple):
    start: bytes
    info: activity.Info
    size_limit: int
    may_shrink: bool


class Heartbeat(NamedTuple):
    details: Sequence[Payload]


class AtAPrompt:
    """A debugger has stopped the child."""


class Returned(NamedTuple):
    result: Payload


class Failed(NamedTuple):
    failure: Failure | None
    """The failure, or None if the server is to hear nothing, as after `raise_complete_async`."""


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def over(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=end))

    @property
    def has_ended(self) -> bool:
        return self._reader.at_eof()

    def send(self, message: object) -> None:
        data = pickle.dumps(message)
        self._writer.write(len(data).to_bytes(8) + data)

    async def receive(self) -> object:
        """The next message, or None once the other side has gone."""
        try:
            size = int.from_bytes(await self._reader.readexactly(8))
            return pickle.loads(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def close(self) -> None:
        self._writer.transport.abort()
