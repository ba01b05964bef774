"""The steps that an attempt passes through, whether its activity is `def` or `async def`."""

import asyncio
import functools
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from contextvars import copy_context
from typing import TypeAlias

from temporalio.api.common.v1 import Payload

from tenuto._app.application import Application, current_app
from tenuto._base.generics import Function, Hint
from tenuto._definitions.binding import Binding
from tenuto._definitions.headers import CallRules, Parameters
from tenuto._definitions.records import ActivityRecord
from tenuto._injection.lifetime import Lifetime
from tenuto._injection.wiring import Needs
from tenuto._payloads import storage
from tenuto._payloads.context.values import adopt_context
from tenuto._sdk.declarations import DeclaredActivity, declare_activity
from tenuto._worker.attempt import Attempt, current_attempt
from tenuto._worker.executors import Executor, OnLoop, OnThread, Proceed
from tenuto._worker.failures import stand_in, would_harm_the_worker
from tenuto._worker.feature import Feature, features_of
from tenuto._worker.heartbeats import beating
from tenuto._worker.verdicts import is_final
from tenuto._worker.watchdog import name_task

OuterStep: TypeAlias = Callable[[Attempt, Proceed], Awaitable[object]]
Runners: TypeAlias = dict[str | None, "ActivityRunner"]
"""The runners by name. None is the dynamic activity."""
InnerStep: TypeAlias = Callable[[Attempt, Executor, Proceed], Awaitable[object]]


class ActivityRunner:
    """Each step surrounds those after it. Between the two lists, the SDK calls `for_sdk()`."""

    def outer_steps(self) -> Sequence[OuterStep]:
        """The steps on the worker's loop."""
        has_dependencies = bool(self.needs.function or self.needs.constructor)
        return (
            self.adopt_context,
            *[self.heartbeat] * bool(self.record.options.get("auto_heartbeat")),
            self.end_retries_on_final_errors,
            self.prepare_features,
            *[self.open_async_dependencies] * has_dependencies,
        )

    def inner_steps(self) -> Sequence[InnerStep]:
        """The steps in the executor, around the body."""
        return self.open_scope, self.enter_features, self.open_dependencies

    def __init__(
        self, app: Application, record: ActivityRecord, needs: Needs, instances: dict[type, object]
    ) -> None:
        self.record = record
        self.needs = needs
        self._app = app
        self._framework = app.framework
        self._reading = features_of(app, Feature.binding)
        self._preparing = features_of(app, Feature.before_scope)
        self._surrounding = features_of(app, Feature.within_scope)
        self._bind = functools.lru_cache(maxsize=16)(functools.partial(_bind, record))
        self._function = record.function
        for dependency in needs.function.values():
            self._function = dependency.unwrap(self._function)
        self._instance = record.owner
        if isinstance(record.owner, type) and not needs.constructor:
            # One for the worker, as with the plain SDK. With dependencies, one for each attempt.
            if record.owner not in instances:
                instances[record.owner] = record.owner()
            self._instance = instances[record.owner]

    async def prepare(self, lifetime: Lifetime) -> None:
        """Open what its dependencies keep for as long as the process runs."""
        for dependency in self.needs:
            await dependency.prepare(lifetime)

    def hints(self, count: int, headers: Mapping[str, Payload]) -> list[Hint] | None:
        """Binds the attempt's arguments, and gives their types in the order of their arrival."""
        if not self.record.name:
            return None
        rules = CallRules.read(headers)
        special = (each.binding(self._app, self.record, rules) for each in self._reading)
        if binding := next(filter(None, special), None):
            hints = binding.hints(count)
        else:
            binding, hints = self._bind(rules.parameters, count)
        current_attempt.get().binding = binding
        return hints

    def for_sdk(self) -> Function:
        declared = self.record.declared
        executor = OnLoop if declared.is_async else OnThread
        return self._as_the_activity(executor.for_sdk(self._run_inner, declared), declared)

    def _as_the_activity(self, function: Function, declared: DeclaredActivity) -> Function:
        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(function, name, getattr(self.record.function, name))
        declare_activity(function, declared, self.record.signature.returns)
        return function

    async def run_outer(self, proceed: Proceed) -> object:
        for step in reversed(self.outer_steps()):
            proceed = functools.partial(step, current_attempt.get(), proceed)
        return await proceed()

    async def _run_inner(self, executor: Executor, args: Sequence[object]) -> object:
        attempt = current_attempt.get()
        attempt.runs_on = threading.get_ident()
        if self.record.declared.is_async:
            attempt.runs_on = asyncio.current_task()
            name_task(self.record.where)
        attempt.values = args
        proceed: Proceed = functools.partial(self.call_body, attempt, executor)
        for step in reversed(self.inner_steps()):
            proceed = functools.partial(step, attempt, executor, proceed)
        try:
            return await proceed()
        except BaseException as error:
            if would_harm_the_worker(error):
                raise stand_in(error) from error.__cause__
            raise

    async def adopt_context(self, attempt: Attempt, proceed: Proceed) -> object:
        adopt_context(attempt.headers)
        current_app.set(self._app)
        attempt.has_begun, attempt.context = True, copy_context()
        return await proceed()

    async def heartbeat(self, attempt: Attempt, proceed: Proceed) -> object:
        beats = self.record.options.get("auto_heartbeat") and not attempt.is_detached
        with beating(attempt) if beats else nullcontext():
            return await proceed()

    async def end_retries_on_final_errors(self, attempt: Attempt, proceed: Proceed) -> object:
        try:
            return await proceed()
        except BaseException as error:
            if is_final(error, attempt, self.record.options):
                raise stand_in(error, is_final=True) from error.__cause__
            raise

    async def prepare_features(self, attempt: Attempt, proceed: Proceed) -> object:
        for feature in self._preparing:
            await feature.before_scope(self._app, attempt)
        return await proceed()

    async def open_async_dependencies(self, attempt: Attempt, proceed: Proceed) -> object:
        """Open a `def` activity's async dependencies, since its thread has no loop for them."""
        if self.record.declared.is_async:
            return await proceed()
        on_the_loop = (each for each in self.needs if each.needs_loop(attempt.lifetime))
        async with attempt.lifetime.on_loop:
            await OnLoop().inject(attempt, on_the_loop)
            return await proceed()

    async def open_scope(self, attempt: Attempt, executor: Executor, proceed: Proceed) -> object:
        async with executor.scope(self._framework):
            return await proceed()

    async def enter_features(
        self, attempt: Attempt, executor: Executor, proceed: Proceed
    ) -> object:
        for feature in reversed(self._surrounding):
            proceed = functools.partial(
                feature.within_scope, self._app, self.record, attempt, executor, proceed
            )
        return await proceed()

    async def open_dependencies(
        self, attempt: Attempt, executor: Executor, proceed: Proceed
    ) -> object:
        async with executor.holding(attempt.lifetime):
            await executor.inject(attempt, self.needs)
            return await proceed()

    async def call_body(self, attempt: Attempt, executor: Executor) -> object:
        result = await executor.call_body(lambda: self._call(attempt))
        attempt.has_returned = True
        result = attempt.keep(result, self.record)
        if self._app.settings.payload_storage and attempt.payload:
            attempt.check_size(attempt.payload.ByteSize(), storage.MOST_BYTES)
        return result

    def binding_of(self, attempt: Attempt) -> Binding:
        return attempt.binding or Binding(self.record.signature)

    def _call(self, attempt: Attempt) -> object:
        record, needs = self.record, self.needs
        args, named = self.binding_of(attempt).call(attempt.values)
        named |= {name: attempt.injected[each] for name, each in needs.function.items()}
        if record.owner is None:
            return self._function(*args, **named)
        instance = self._instance
        if needs.constructor and isinstance(instance, type):
            instance = instance(
                **{name: attempt.injected[each] for name, each in needs.constructor.items()}
            )
        return self._function(instance, *args, **named)


def _bind(record: ActivityRecord, sent: Parameters, count: int) -> tuple[Binding, list[Hint]]:
    binding = record.binding(sent, count)
    return binding, binding.hints(count)
