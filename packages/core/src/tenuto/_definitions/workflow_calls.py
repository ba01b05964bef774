"""The calls that a workflow makes of an activity."""

import sys
from collections.abc import Callable, Coroutine, Mapping
from types import TracebackType
from typing import Any, NamedTuple

from temporalio import workflow

from tenuto._base.errors import TenutoError
from tenuto._base.generics import Function, Options
from tenuto._definitions import options as opt
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.binding import rules_of
from tenuto._definitions.headers import sending
from tenuto._definitions.specs import ActivitySpec
from tenuto._payloads.fit import why_unreadable
from tenuto._sdk.workflows import fail_task, notes_of_this_run

DEFAULTS = "activity_defaults"
"""The key under which a run keeps that setting."""
_NOT_FOR_LOCAL = ("task_queue", "heartbeat_timeout", "priority")


class WorkflowCalls(NamedTuple):
    spec: ActivitySpec

    def execute(
        self, args: tuple[object, ...], kwargs: Mapping[str, object], *, is_local: bool
    ) -> Coroutine[Any, Any, Any]:
        if is_local and self.spec.behaviour.remote:
            raise TypeError(f"{self.spec.name} is remote, so it can't run as a local activity.")
        arguments, options = self._checked(args, kwargs), self.options(is_local=is_local)
        start = workflow.start_local_activity if is_local else workflow.start_activity

        async def run() -> object:
            return await self._start(start, arguments, options)

        return self.holding(run)

    def start(
        self, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> workflow.ActivityHandle[Any]:
        arguments, options = self._checked(args, kwargs), self.options()
        if self.spec.option("semaphore"):
            raise TypeError(f"{self.spec.name} has a semaphore, which only `execute` can wait for.")
        return self._start(workflow.start_activity, arguments, options)

    def holding(self, call: Callable[[], Coroutine[Any, Any, Any]]) -> Coroutine[Any, Any, Any]:
        """Make the call inside the activity's semaphore, if it has one."""

        async def hold(semaphore: opt.Limit) -> object:
            async with semaphore:
                return await call()

        return hold(semaphore) if (semaphore := self.spec.option("semaphore")) else call()

    def options(self, *, is_local: bool = False) -> Options:
        """The keyword arguments for the SDK's call."""
        spec = self.spec
        options = spec.options_to_run(notes_of_this_run().get(DEFAULTS, {}))
        for name in (*opt.EnqueueOptions.__annotations__, *opt.JobOptions.__annotations__):
            if spec.overrides.get(name) is not None:
                raise TypeError(f"{spec.name}: {name} is for `enqueue`, and not for a workflow.")
        without = _NOT_FOR_LOCAL if is_local else ("local_retry_threshold",)
        return {k: v for k, v in opt.sdk_options(options).items() if k not in without}

    def _start(
        self, start: Function, args: Arguments, options: Options
    ) -> workflow.ActivityHandle[Any]:
        with sending(rules_of(self.spec, args).as_headers()):
            handle: workflow.ActivityHandle[Any] = start(
                self.spec.name, args=args, result_type=self.spec.signature.returns, **options
            )
        return handle

    def _checked(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> Arguments:
        signature, name = self.spec.signature, self.spec.function.__name__
        positions = Arguments.of_call(signature, args, kwargs)
        if not workflow.in_workflow():
            raise TenutoError(
                f"Only a workflow can execute {name}. To run the plain function, call it. "
                f"For a background job, use {name}.enqueue(...)."
            )
        # Once scheduled, wrong arguments would be retried for ever, and no fix could change them.
        is_new = not workflow.unsafe.is_replaying()
        if is_new and (error := positions.first_misfit(signature, why_unreadable)):
            caller = sys._getframe(3)
            place = TracebackType(None, caller, caller.f_lasti, caller.f_lineno)
            fail_task(error.with_traceback(place))
        return positions
