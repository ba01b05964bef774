"""What can be known of a type hint."""

import dataclasses
from collections.abc import Iterator, MutableSet, Set
from typing import Literal, get_args, get_origin, get_type_hints, is_typeddict

from google.protobuf.message import Message
from pydantic import BaseModel, PydanticUserError, TypeAdapter
from temporalio import workflow
from temporalio.common import RawValue

from tenuto._base.generics import Hint

_adapters: dict[object, TypeAdapter[object] | None] = {}


class Adapters:
    """Pydantic's validators by hint, or None where it has none.

    They are slow to build, so the process shares them. The sandbox has new classes for every
    run, though: those stay with the run, and go when it does.
    """

    def __init__(self) -> None:
        self._of_this_run: dict[object, TypeAdapter[object] | None] = {}

    def __getitem__(self, hint: Hint) -> TypeAdapter[object] | None:
        try:
            if hint in _adapters:
                return _adapters[hint]
        except TypeError:  # unhashable
            return _build(hint)
        cache = self._of_this_run if workflow.unsafe.in_sandbox() else _adapters
        if hint not in cache:
            cache[hint] = _build(hint)
        return cache[hint]


def _build(hint: Hint) -> TypeAdapter[object] | None:
    try:
        return TypeAdapter(hint)
    except PydanticUserError:
        return None


def _parts(hint: Hint, seen: list[object]) -> Iterator[object]:
    """The hint and every type inside it."""
    if hint in seen:
        return
    seen.append(hint)
    origin: object = get_origin(hint)
    yield origin or hint
    inner = [] if origin is Literal else list(get_args(hint))
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        inner += [field.annotation for field in hint.model_fields.values()]
    elif dataclasses.is_dataclass(hint) or is_typeddict(hint):
        try:
            inner += get_type_hints(hint).values()
        except NameError:
            return
    for part in inner:
        yield from _parts(part, seen)


def holds_set(hint: Hint) -> bool:
    return any(part in (set, frozenset, Set, MutableSet) for part in _parts(hint, []))


def allows_extra_keys(hint: Hint) -> bool:
    configs = (getattr(part, "model_config", {}) for part in _parts(hint, []))
    return any(config.get("extra") == "allow" for config in configs)


def is_loadable(hint: Hint) -> bool:
    """False if it holds a class that neither Pydantic nor the SDK can build from a payload."""
    adapters = Adapters()
    return adapters[hint] is not None or not any(
        isinstance(part, type) and _is_opaque(part) and adapters[part] is None
        for part in _parts(hint, [])
    )


def _is_opaque(cls: type) -> bool:
    return not (
        cls.__module__ in ("builtins", "types", "typing", "collections.abc")
        or issubclass(cls, Message | RawValue | dict | list)
        or dataclasses.is_dataclass(cls)
        or hasattr(cls, "parse_obj")
        or any("temporal_transfer" in name for name in dir(cls))
    )
