"""An activity as the SDK is given it: the app's function, inside its scope and dependencies."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from typing import Any

from temporalio import activity

from tenuto import _sdk
from tenuto._application import Application
from tenuto._definitions.records import ActivityRecord
from tenuto._injection.wiring import Needs
from tenuto._worker.attempt import Attempt, current_attempt
from tenuto._worker.late_commits import put_up_fences
from tenuto._worker.shielding import Shield
from tenuto._worker.transactional import aonce, once
from tenuto._worker.watchdog import name_task


class Performer:
    def __init__(
        self, app: Application, record: ActivityRecord, needs: Needs, instances: dict[type, Any]
    ) -> None:
        self.record = record
        self.needs = needs
        self._app = app
        self._framework = app.framework
        self._function = record.function
        for dependency in needs.function.values():
            self._function = dependency.unwrap(self._function)
        self._instance = record.owner
        if isinstance(record.owner, type) and not needs.constructor:
            # One for the worker, as with the plain SDK. With dependencies, one for each attempt.
            if record.owner not in instances:
                instances[record.owner] = record.owner()
            self._instance = instances[record.owner]

    def for_sdk(self) -> Callable[..., Any]:
        def run(*args: Any) -> Any:
            return self._run(args)

        async def run_async(*args: Any) -> Any:
            return await self._run_async(args)

        record = self.record
        function = run_async if record.declared.is_async else run
        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(function, name, getattr(record.function, name))
        _sdk.declare_activity(function, record.declared, record.signature.returns)
        return function

    def hints(self, count: int) -> list[Any] | None:
        return self.record.signature.hints(count) if self.record.name else None

    async def fence_earlier_calls(self) -> None:
        attempt = current_attempt.get()
        if attempt.note.fences and self._app.databases:
            await asyncio.to_thread(put_up_fences, self._app, attempt)

    async def around_thread(self, run: Callable[[], Awaitable[Any]]) -> Any:
        """The part of a `def` activity's attempt that is on the loop: its async dependencies."""
        attempt = current_attempt.get()
        async with attempt.lifetime.on_loop:
            for dependency in self.needs:
                if dependency.needs_loop(attempt.lifetime):
                    attempt.injected[dependency] = await dependency.aget(attempt.lifetime)
            return await run()

    def _run(self, args: Sequence[Any]) -> Any:
        attempt = current_attempt.get()
        # The outer block closes what a cancellation, raised between two shields, leaves open.
        with ExitStack() as scope:
            attempt.lifetime.on_thread = scope
            try:
                with activity.shield_thread_cancel_exception():
                    attempt.lifetime.enter(self._framework.attempt_scope())
                    if self.record.behaviour.transactional:
                        stored = attempt.lifetime.enter(once(self._app, self.record, attempt))
                        if stored:
                            return attempt.keep(*stored)
                    for dependency in self.needs:
                        if dependency not in attempt.injected:
                            attempt.injected[dependency] = dependency.get(attempt.lifetime)
                result = attempt.keep(self._call(attempt, args))
            except BaseException:
                with activity.shield_thread_cancel_exception(), scope:
                    raise
            with activity.shield_thread_cancel_exception(), scope:
                return result

    async def _run_async(self, args: Sequence[Any]) -> Any:
        attempt, shield = current_attempt.get(), Shield()

        async def scoped() -> Any:
            name_task(self.record.where)
            async with attempt.lifetime.on_loop:
                await attempt.lifetime.aenter(self._framework.async_attempt_scope())
                if self.record.behaviour.transactional:
                    stored = await attempt.lifetime.aenter(aonce(self._app, self.record, attempt))
                    if stored:
                        return attempt.keep(*stored)
                for dependency in self.needs:
                    attempt.injected[dependency] = await dependency.aget(attempt.lifetime)
                with shield.lowered():
                    return attempt.keep(await self._call(attempt, args))

        return await shield.run(scoped())

    def _call(self, attempt: Attempt, args: Sequence[Any]) -> Any:
        record, needs = self.record, self.needs
        injected = {name: attempt.injected[each] for name, each in needs.function.items()}
        if record.owner is None:
            return self._function(*args, **injected)
        instance = self._instance
        if needs.constructor:
            instance = instance(
                **{n: attempt.injected[each] for n, each in needs.constructor.items()}
            )
        return self._function(instance, *args, **injected)
