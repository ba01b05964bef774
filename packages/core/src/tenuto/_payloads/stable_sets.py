"""Sets that iterate in one order in every process. Python's own depends on a random seed."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tenuto._payloads.leaves import map_leaves

T = TypeVar("T")

_MAKE_A_SET = ("copy", "union", "intersection", "difference", "symmetric_difference")
_OPERATORS = ("or", "and", "sub", "xor")


class StableSet(set[T]):
    def __iter__(self) -> Iterator[T]:
        return iter(sorted(super().__iter__(), key=_place))

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}" if self else "set()"

    def pop(self) -> T:
        if not self:
            raise KeyError("pop from an empty set")
        self.remove(first := min(super().__iter__(), key=_place))
        return first


class StableFrozenSet(frozenset[T]):
    def __iter__(self) -> Iterator[T]:
        return iter(sorted(super().__iter__(), key=_place))

    def __repr__(self) -> str:
        return f"frozenset({StableSet(self) or ''})"


def with_stable_sets(value: object, is_wanted: Callable[[], bool]) -> object:
    """Replace the value's sets with stable ones. `is_wanted` is called only if there is a set."""

    def stable(part: Any) -> object:
        if type(part) not in (set, frozenset) or not is_wanted():
            return part
        return StableSet(part) if isinstance(part, set) else StableFrozenSet(part)

    return map_leaves(value, stable, and_sets=True)


def _place(item: object) -> tuple[int, Any]:
    if isinstance(item, int | float):
        return 0, item
    return (1, item) if isinstance(item, str) else (2, repr(item))


def _keeping_the_order(kind: Any, name: str) -> Callable[..., object]:
    def method(self: object, *others: object) -> object:
        made = getattr(super(kind, self), name)(*others)
        return made if made is NotImplemented else kind(made)

    return method


for _kind in (StableSet, StableFrozenSet):
    for _name in (*_MAKE_A_SET, *(f"__{r}{each}__" for each in _OPERATORS for r in ("", "r"))):
        setattr(_kind, _name, _keeping_the_order(_kind, _name))
