"""Letting cancellation reach an async activity's body, but not its set-up or clean-up."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any


class Shield:
    def __init__(self) -> None:
        self._is_lowered = False
        self._was_cancelled = False

    async def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        task = asyncio.create_task(coroutine)
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as cancellation:
                self._was_cancelled = True
                if self._is_lowered:
                    task.cancel(*cancellation.args[:1])
        return task.result()

    @contextmanager
    def lowered(self) -> Iterator[None]:
        if self._was_cancelled:
            raise asyncio.CancelledError
        self._is_lowered = True
        try:
            yield
        finally:
            self._is_lowered = False
