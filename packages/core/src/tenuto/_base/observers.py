"""The observers of attempts and failures, such as an error tracker."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol, TypeAlias

Ids: TypeAlias = Mapping[str, object]


def workflow_ids(workflow_type: str, workflow_id: str, run_id: str) -> Ids:
    return {"workflow_type": workflow_type, "workflow_id": workflow_id, "run_id": run_id}


class Observer(Protocol):
    def attempt(self, ids: Ids) -> AbstractContextManager[object]:
        """A context manager around an attempt and the report of its failure."""

    def activity_failed(self, error: BaseException, ids: Ids, *, needs_attention: bool) -> None:
        """Report a failure. `needs_attention` is true if it is final, or retries seem endless."""

    def workflow_stuck(self, error: BaseException, ids: Ids) -> None:
        """Report a failed workflow task. Called on every failure."""


observers: list[Observer] = []
