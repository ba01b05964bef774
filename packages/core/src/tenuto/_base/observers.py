"""The observers of attempts and failures, such as an error tracker."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol, TypeAlias

Ids: TypeAlias = Mapping[str, object]


class Observer(Protocol):
    def attempt(self, ids: Ids) -> AbstractContextManager[object]:
        """Surrounds an attempt, and the news of its failure."""

    def activity_failed(self, error: BaseException, ids: Ids, *, needs_attention: bool) -> None:
        """`needs_attention` is true once for a call: when it ends, or seems to fail without end."""

    def workflow_stuck(self, error: BaseException, ids: Ids) -> None:
        """Called each time that its task fails."""


observers: list[Observer] = []
