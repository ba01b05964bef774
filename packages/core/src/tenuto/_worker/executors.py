"""Where an attempt's own code runs: on the worker's loop, or on a thread.

The steps of an attempt are coroutines, written once. On a thread, all that they await is done on
the spot, so they run to their end with no loop.
"""

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
)
from contextvars import ContextVar
from typing import Any, TypeAlias

from temporalio import activity

from tenuto._app.framework import Framework
from tenuto._base.generics import Function, T
from tenuto._base.loops import is_on_loop, run_blocking
from tenuto._database.hazards import WriteGuard
from tenuto._database.stores import Databases, Transaction, Within, beside_the_orm
from tenuto._injection.dependencies import Dependency
from tenuto._injection.lifetime import Lifetime
from tenuto._sdk.declarations import DeclaredActivity
from tenuto._worker.attempt import Attempt
from tenuto._worker.failures import stand_in

Pending: TypeAlias = Coroutine[object, object, T]
Perform: TypeAlias = Callable[["Executor", tuple[object, ...]], Pending[object]]

left_loop: ContextVar[asyncio.AbstractEventLoop] = ContextVar("tenuto_left_loop")
"""The worker's loop, on a thread that takes an attempt's outer steps too."""


def run_with_no_loop(steps: Pending[T]) -> T:
    try:
        steps.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("A step awaited something on a thread, where it needs `wait`.")


async def on_the_loop(work: Pending[T]) -> T:
    """In an outer step, wait for what needs the worker's loop."""
    if is_on_loop():
        return await work
    return asyncio.run_coroutine_threadsafe(work, left_loop.get()).result()


class Executor(ABC):
    """Runs one attempt's steps. A cancellation reaches only what `call_body` runs."""

    @classmethod
    @abstractmethod
    def for_sdk(cls, perform: Perform, declared: DeclaredActivity) -> Function:
        """The function that the SDK calls with an attempt's arguments."""

    @abstractmethod
    def scope(self, framework: Framework) -> AbstractAsyncContextManager[object]: ...

    @abstractmethod
    def transaction(
        self, databases: Databases, using: str | None, seconds: float, guard: WriteGuard
    ) -> AbstractAsyncContextManager[Within]: ...

    @abstractmethod
    def holding(self, lifetime: Lifetime) -> AbstractAsyncContextManager[object]:
        """Closes what `inject` opens inside it."""

    @abstractmethod
    async def inject(self, attempt: Attempt, dependencies: Iterable[Dependency]) -> None: ...

    @abstractmethod
    async def wait(self, coroutine: Pending[T]) -> T:
        """Wait for what needs a real event loop, as a call to the server does."""

    @abstractmethod
    async def call_blocking(self, databases: Databases | None, work: Callable[[], T]) -> T:
        """Run blocking code where the ORM keeps this attempt's connection."""

    @abstractmethod
    async def call_body(self, body: Callable[[], object]) -> object: ...


class OnLoop(Executor):
    def __init__(self) -> None:
        self._is_in_the_body = False
        self._was_cancelled = False

    @classmethod
    def for_sdk(cls, perform: Perform, declared: DeclaredActivity) -> Function:
        async def run(*args: object) -> object:
            executor = cls()
            return await executor._shielded(perform(executor, args))

        return run

    async def _shielded(self, steps: Pending[object]) -> object:
        task = asyncio.create_task(steps)
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as cancellation:
                self._was_cancelled = True
                if self._is_in_the_body:
                    task.cancel(*cancellation.args[:1])
        return task.result()

    def scope(self, framework: Framework) -> AbstractAsyncContextManager[object]:
        return framework.async_attempt_scope()

    def transaction(
        self, databases: Databases, using: str | None, seconds: float, guard: WriteGuard
    ) -> AbstractAsyncContextManager[Within]:
        return databases.abegin(using, seconds, guard)

    def holding(self, lifetime: Lifetime) -> AbstractAsyncContextManager[object]:
        return lifetime.on_loop

    async def inject(self, attempt: Attempt, dependencies: Iterable[Dependency]) -> None:
        for dependency in dependencies:
            attempt.injected[dependency] = await dependency.aget(attempt.lifetime)

    async def wait(self, coroutine: Pending[T]) -> T:
        return await coroutine

    async def call_blocking(self, databases: Databases | None, work: Callable[[], T]) -> T:
        return await beside_the_orm(databases, work)

    async def call_body(self, body: Callable[[], object]) -> object:
        if self._was_cancelled:
            raise asyncio.CancelledError
        self._is_in_the_body = True
        try:
            result = body()
            return await result if inspect.isawaitable(result) else result
        finally:
            self._is_in_the_body = False


class _Blocking(AbstractAsyncContextManager[object]):
    """An `asynccontextmanager` would cost a small attempt too much."""

    def __init__(self, manager: AbstractContextManager[object]) -> None:
        self._manager = manager

    async def __aenter__(self) -> object:
        return self._manager.__enter__()

    async def __aexit__(self, *error: Any) -> bool | None:
        return self._manager.__exit__(*error)


class OnThread(Executor):
    def __init__(self, shield: ExitStack | None) -> None:
        """Only a thread that the SDK may interrupt needs a shield."""
        self._shield = shield

    @classmethod
    def for_sdk(cls, perform: Perform, declared: DeclaredActivity) -> Function:
        def run(*args: object) -> object:
            if declared.no_thread_cancel_exception:
                return run_with_no_loop(perform(cls(None), args))
            with ExitStack() as shield:
                executor = cls(shield)
                executor._raise_shield()
                return run_with_no_loop(perform(executor, args))

        return run

    def _raise_shield(self) -> None:
        if self._shield:
            self._shield.enter_context(activity.shield_thread_cancel_exception())

    def scope(self, framework: Framework) -> AbstractAsyncContextManager[object]:
        return _Blocking(framework.attempt_scope())

    @asynccontextmanager
    async def transaction(
        self, databases: Databases, using: str | None, seconds: float, guard: WriteGuard
    ) -> AsyncIterator[Within]:
        async def within(work: Callable[[Transaction], T], /) -> T:
            return work(transaction)

        with databases.begin(using, seconds, guard) as transaction:
            yield within

    def holding(self, lifetime: Lifetime) -> AbstractAsyncContextManager[object]:
        lifetime.on_thread = ExitStack()
        return _Blocking(lifetime.on_thread)

    async def inject(self, attempt: Attempt, dependencies: Iterable[Dependency]) -> None:
        for dependency in dependencies:
            if dependency not in attempt.injected:
                attempt.injected[dependency] = dependency.get(attempt.lifetime)

    async def wait(self, coroutine: Pending[T]) -> T:
        return run_blocking(coroutine)

    async def call_blocking(self, databases: Databases | None, work: Callable[[], T]) -> T:
        return work()

    async def call_body(self, body: Callable[[], object]) -> object:
        try:
            if self._shield:
                self._shield.close()
            result = body()
            # As from an `async def` behind a decorator that is a `def`.
            return run_blocking(result) if inspect.iscoroutine(result) else result
        except StopIteration as error:  # Leaving a coroutine, it would become a RuntimeError.
            raise stand_in(error) from error.__cause__
        finally:
            self._raise_shield()


Proceed: TypeAlias = Callable[[], Awaitable[object]]
"""Runs the steps that follow, and gives the attempt's result."""
