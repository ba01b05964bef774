"""What can be known of a type hint."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, MutableSet, Set
from contextlib import suppress
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from google.protobuf.message import Message
from pydantic import BaseModel, PydanticUserError, TypeAdapter
from temporalio import workflow
from temporalio.common import RawValue

from tenuto._base.generics import Hint

T = TypeVar("T")

_shared: dict[object, Any] = {}


class Adapters:
    """Pydantic's validators by hint, or None where it has none.

    They are slow to build, so the process shares them. The sandbox has new classes for every
    run, though: those stay with the run, and go when it does.
    """

    def __init__(self) -> None:
        self._of_this_run: dict[object, Any] = {}

    def __getitem__(self, hint: Hint) -> TypeAdapter[object] | None:
        return self.derived(_build, hint)

    def derived(self, make: Callable[..., T], hint: Hint, *more: object) -> T:
        # Unions are equal in any order, and read differently.
        key = make, hint, get_args(hint), more
        try:
            is_shared = key in _shared or not workflow.unsafe.in_sandbox()
        except TypeError:  # unhashable
            return make(hint, *more)
        cache = _shared if is_shared else self._of_this_run
        if key not in cache:
            cache[key] = make(hint, *more)
        made: T = cache[key]
        return made


def _build(hint: Hint) -> TypeAdapter[object] | None:
    try:
        return TypeAdapter(hint)
    except (PydanticUserError, NameError):
        return None


def _hints_in(hint: Hint, seen: list[object]) -> Iterator[Hint]:
    """The hint and every one inside it."""
    if hint in seen:
        return
    seen.append(hint)
    yield hint
    origin: object = get_origin(hint)
    inner = [] if origin is Literal else list(get_args(hint))
    inner += [hint.__value__] if type(hint).__name__ == "TypeAliasType" else []
    with suppress(NameError):
        inner += field_hints(origin or hint).values()
    for part in inner:
        yield from _hints_in(part, seen)


def _parts(hint: Hint) -> Iterator[object]:
    return (get_origin(each) or each for each in _hints_in(hint, []))


def field_hints(cls: Hint) -> dict[str, Hint]:
    """The hints of a model, a dataclass, a TypedDict or a NamedTuple. May raise NameError."""
    if isinstance(cls, type) and issubclass(cls, BaseModel):
        return {name: field.annotation for name, field in cls.model_fields.items()}
    has_fields = hasattr(cls, "__required_keys__") or hasattr(cls, "_fields")
    return get_type_hints(cls) if has_fields or dataclasses.is_dataclass(cls) else {}


def class_of(hint: Hint) -> Any:
    """The class of a hint's values."""
    origin: object = get_origin(hint)
    if origin is Annotated:
        return class_of(get_args(hint)[0])
    return dict if hasattr(origin or hint, "__required_keys__") else origin or hint


def _members(hint: Hint) -> Iterator[Hint]:
    """The alternatives of a hint. `object` stands for one that allows anything."""
    origin: object = get_origin(hint)
    if origin in (Union, UnionType, Annotated):
        for each in get_args(hint)[: 1 if origin is Annotated else None]:
            yield from _members(each)
    elif type(origin or hint).__name__ == "TypeAliasType":
        yield from _members(getattr(origin or hint, "__value__", Any))
    else:
        yield object if hint in (None, Any) or isinstance(hint, TypeVar) else hint


def _members_for(hint: Hint, kind: type) -> Iterator[Hint]:
    for member in _members(hint):
        with suppress(TypeError):  # The member is not a class, such as a Literal.
            if issubclass(kind, class_of(member)):
                yield member


def _one_of(hints: Iterable[Hint]) -> Hint:
    found = tuple(hints)
    return Union[found] if found else NoneType  # noqa: UP007


def allows(hint: Hint, kind: type) -> bool:
    return any(_members_for(hint, kind))


def hint_of_field(hint: Hint, cls: type, name: str) -> Hint:
    """The type of a field of that class, where the class stands for that hint."""
    try:
        own = field_hints(cls).get(name, Any)
    except NameError:
        return NoneType
    for member in _members_for(hint, cls):
        variables = getattr(class_of(member), "__parameters__", ())
        own = dict(zip(map(id, variables), get_args(member), strict=False)).get(id(own), own)
    return own


def hint_of_keys(hint: Hint) -> Hint:
    return _one_of((*get_args(each), Any)[0] for each in _members_for(hint, dict))


def hint_of_item(hint: Hint, kind: type) -> Callable[[object], Hint]:
    """Return a function from a key or an index to the type of that item in the container."""
    usual: list[Hint] = []
    by_place: dict[object, list[Hint]] = {}
    for member in _members_for(hint, kind):
        args, fields = get_args(member), {}
        with suppress(NameError):
            fields = field_hints(get_origin(member) or member)
        if fields or (class_of(member) is tuple and args and args[-1] is not ...):
            own = fields.items() if kind is dict else enumerate([*fields.values()] or args)
            for place, each in own:
                by_place.setdefault(place, []).append(each)
        else:
            usual.append(args[-1 if kind is dict else 0] if args else Any)
    others = _one_of(usual)
    placed = {place: _one_of([*own, *usual]) for place, own in by_place.items()}
    return lambda place: placed.get(place, others)


def rivals_in(hint: Hint) -> dict[object, list[Hint]]:
    """Map each class in a union somewhere in the hint to the classes of objects beside it."""
    rivals: dict[object, list[Hint]] = {}
    for union in _hints_in(hint, []):
        origin: object = get_origin(union)
        members = get_args(union) if origin in (Union, UnionType) else ()
        objects = [each for each in members if _has_attributes(class_of(each))]
        for member in members:
            rivals.setdefault(class_of(member), []).extend(objects)
    return rivals


def _has_attributes(cls: object) -> bool:
    return isinstance(cls, type) and (issubclass(cls, BaseModel) or dataclasses.is_dataclass(cls))


def undefined_name(hint: Hint) -> str | None:
    """Why the type of a field can't be found at run time, if it can't."""
    for part in _parts(hint):
        try:
            field_hints(part)
            if isinstance(part, type) and issubclass(part, BaseModel):
                part.model_rebuild()
        except NameError as error:
            # Pydantic also knows the names that were in sight where a class was defined.
            if not getattr(Adapters()[hint], "pydantic_complete", False):
                cause = str(error).partition("\n")[0]
                return f"a field of {getattr(part, '__name__', part)} has a type whose {cause}"
    return None


def holds_set(hint: Hint) -> bool:
    return any(part in (set, frozenset, Set, MutableSet) for part in _parts(hint))


def holds_iterable(hint: Hint) -> bool:
    return Iterable in _parts(hint)


def allows_extra_keys(hint: Hint) -> bool:
    configs = (getattr(part, "model_config", {}) for part in _parts(hint))
    return any(config.get("extra") == "allow" for config in configs)


def is_loadable(hint: Hint) -> bool:
    """False if the hint has a class that neither Pydantic nor the SDK can build from a payload."""
    adapters = Adapters()
    return adapters[hint] is not None or not any(
        isinstance(part, type) and _is_opaque(part) and adapters[part] is None
        for part in _parts(hint)
    )


def _is_opaque(cls: type) -> bool:
    return not (
        cls.__module__ in ("builtins", "types", "typing", "collections.abc")
        or issubclass(cls, Message | RawValue | dict | list | str | int | float)
        or dataclasses.is_dataclass(cls)
        or hasattr(cls, "parse_obj")
        or any("temporal_transfer" in name for name in dir(cls))
    )
