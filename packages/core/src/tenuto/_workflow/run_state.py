"""What a feature keeps for one run of a workflow, and what it hears of that run."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias

from temporalio import workflow
from temporalio.api.common.v1 import Payload

from tenuto._definitions.registry import Registry
from tenuto._sdk.bridge import WorkflowActivation, WorkflowActivationCompletion
from tenuto._sdk.workflows import notes_of, notes_of_this_run
from tenuto._workflow.blocks import ActivityInput

StartActivity: TypeAlias = Callable[[Any], workflow.ActivityHandle[Any]]
Errand: TypeAlias = Callable[[Any], Awaitable[None]]
"""Work that the worker does for a run, outside of its history. It is given the app."""

ERRANDS = "tenuto_errands"
"""The name under which the worker hands in a dict for errands, by run id."""
IS_VERSIONED = "tenuto_is_versioned"
"""The name under which the worker says whether it is part of a versioned build."""
RUN_STATES = "tenuto_run_states"
"""The name under which the worker hands the features' classes into the sandbox."""
STABLE_VALUES = "tenuto-stable-values-v1"
"""The patch of a run whose sets are sorted."""


class RunState:
    """A feature's state in one run. It lives in memory, so a replay must be able to rebuild it."""

    def __init__(self, info: workflow.Info, *, hears_events: bool) -> None:
        """`hears_events` is false under a runner of the app's own, where only calls are seen."""

    @classmethod
    def of_this_run(cls) -> Self:
        states = _states_in(notes_of_this_run())
        if cls not in states:
            states[cls] = cls(workflow.info(), hears_events=False)
        own: Self = states[cls]
        return own

    def before(self, activation: WorkflowActivation) -> None:
        """Called before the SDK sees the activation, from which it may take jobs."""

    def after(
        self, activation: WorkflowActivation, completion: WorkflowActivationCompletion
    ) -> Errand | None:
        """Called with the commands that the activation has led to, and may add to them.

        An errand is run before the server gets those commands. If it raises, the task fails.
        """
        return None

    def note_branch(self) -> None:
        """The workflow has begun something that runs beside its other work."""

    def note_handler(self) -> None:
        """The workflow has a handler for signals or updates."""

    def note_clock(self, nanoseconds: int) -> None:
        """The workflow has read its clock."""

    def start_activity(
        self, input: ActivityInput, proceed: StartActivity, registry: Registry, *, is_own: bool
    ) -> workflow.ActivityHandle[Any]:
        """Surrounds each call of an activity. `is_own` says that this app's workers run it."""
        return proceed(input)

    def headers_for_the_next_run(self) -> Mapping[str, Payload]:
        return {}


def attach_states(
    instance: asyncio.AbstractEventLoop, kinds: Iterable[type[RunState]], info: workflow.Info
) -> list[RunState]:
    states = _states_in(notes_of(instance))
    states |= {kind: kind(info, hears_events=True) for kind in kinds}
    return [*states.values()]


def _states_in(notes: dict[str, Any]) -> dict[type[RunState], Any]:
    states: dict[type[RunState], Any] = notes.setdefault(RUN_STATES, {})
    return states
