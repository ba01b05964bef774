"""The start that goes with an update-with-start."""

from collections.abc import Awaitable, Sequence
from typing import Generic, TypeAlias, Unpack, overload

from temporalio import client
from temporalio.common import WorkflowIDConflictPolicy

from tenuto._base.generics import A, AnyMethod, NotUnaryMethod, R, Run, Ts, UncheckedList, W
from tenuto._client.options import WorkflowOptions


class WithStartWorkflowOperation(Generic[W, R]):
    """The SDK's class of this name, but it finds its task queue and needs no event loop.

    `id_conflict_policy` is `USE_EXISTING` unless given.
    """

    # overloads: workflow, WorkflowOptions
    # fmt: off
    @overload
    def __init__(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, **options: Unpack[WorkflowOptions]
    ) -> None: ...
    @overload
    def __init__(
        self, workflow: Run[W, *Ts, R], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[WorkflowOptions]
    ) -> None: ...
    @overload
    def __init__(
        self, workflow: Run[W, A, R], /, *, id: str, args: list[A],
        **options: Unpack[WorkflowOptions]
    ) -> None: ...
    @overload
    def __init__(
        self, workflow: NotUnaryMethod[W, Awaitable[R]], /, *, id: str, args: UncheckedList,
        **options: Unpack[WorkflowOptions]
    ) -> None: ...
    @overload
    def __init__(
        self, workflow: str, /, *values: object, id: str, args: Sequence[object] = ...,
        **options: Unpack[WorkflowOptions]
    ) -> None: ...
    # fmt: on
    def __init__(self, workflow: AnyMethod[R], /, *values: object, **options: object) -> None:
        self._workflow = workflow
        self._args = values
        self._options = {"id_conflict_policy": WorkflowIDConflictPolicy.USE_EXISTING, **options}


StartOperation: TypeAlias = (
    WithStartWorkflowOperation[W, R] | client.WithStartWorkflowOperation[W, R]
)
