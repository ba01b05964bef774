"""The start that goes with an update-with-start."""

from collections.abc import Sequence
from typing import Any, Generic, TypeAlias, Unpack, overload

from temporalio import client
from temporalio.common import WorkflowIDConflictPolicy

from tenuto._client.options import AnyRun, R, Run, Ts, W, WorkflowOptions


class WithStartWorkflowOperation(Generic[W, R]):
    """The SDK's class of this name, but it finds its task queue and needs no event loop.

    `id_conflict_policy` is `USE_EXISTING` unless given.
    """

    @overload
    def __init__(
        self, workflow: Run[W, *Ts, R], /, *args: *Ts, id: str, **options: Unpack[WorkflowOptions]
    ) -> None: ...
    @overload
    def __init__(
        self, workflow: str, /, *args: Any, id: str, **options: Unpack[WorkflowOptions]
    ) -> None: ...
    @overload
    def __init__(
        self,
        workflow: AnyRun[R],
        /,
        *,
        args: Sequence[Any],
        id: str,
        **options: Unpack[WorkflowOptions],
    ) -> None: ...
    def __init__(self, workflow: Any, /, *args: Any, **options: Any) -> None:  # type: ignore[misc]
        self._workflow = workflow
        self._args = args
        self._options = {"id_conflict_policy": WorkflowIDConflictPolicy.USE_EXISTING, **options}


StartOperation: TypeAlias = (
    WithStartWorkflowOperation[W, R] | client.WithStartWorkflowOperation[W, R]
)
