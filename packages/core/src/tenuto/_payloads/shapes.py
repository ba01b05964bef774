"""What JSON has no place for: which class an object is, and which of a model's fields are set.

It travels beside the JSON, in the payload's metadata, as a tree that follows the value's own:

    an object   {"class": "shop.types:Refund", "unset": ["note"], "in": {"lines": ...}}
    a container [[2, ...], [1, null]], where each pair is a number of items and their shape
"""

import dataclasses
import functools
import itertools
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

from pydantic import BaseModel, RootModel, ValidationError
from temporalio.api.common.v1 import Payload

from tenuto._base.generics import Hint
from tenuto._payloads.hints import Adapters, class_of, field_hints, rivals_in
from tenuto._payloads.leaves import fields_of
from tenuto._payloads.reading import describe, read_json
from tenuto._payloads.subclasses import name_of, subclass_sent

METADATA_KEY = "tenuto-shapes-v1"
Shape: TypeAlias = dict[str, Any] | list[Any] | None

_LEAVES = frozenset(
    {str, int, float, bool, type(None), bytes, Decimal, UUID, datetime, date, time, timedelta}
)


class Survey:
    """One walk over a value that is about to be written."""

    def __init__(self, value: object) -> None:
        self.classes: set[type] = set()
        self.has_iterator = False
        self.shape = self._shape_of(value)

    def _shape_of(self, value: object) -> Shape:
        if isinstance(value, list | tuple | deque):
            return self._of_items(value)
        if isinstance(value, dict):
            return self._of_items(value.values())
        fields = None if type(value) in _LEAVES else fields_of(value)
        if fields is None:
            self.has_iterator |= isinstance(value, Iterator)
            return None
        shape: dict[str, object] = {"class": name_of(type(value))}
        self.classes.add(type(value))
        if isinstance(value, BaseModel) and (unset := fields.keys() - value.model_fields_set):
            shape["unset"] = sorted(unset)
        if not _LEAVES.issuperset(map(type, fields.values())):
            inner = {name: self._shape_of(each) for name, each in fields.items()}
            if any(inner.values()):
                shape["in"] = {name: each for name, each in inner.items() if each}
        return shape

    def _of_items(self, items: Iterable[object]) -> Shape:
        if _LEAVES.issuperset(map(type, items)):
            return None
        runs = [[len([*run]), each] for each, run in itertools.groupby(map(self._shape_of, items))]
        return runs if any(shape for _, shape in runs) else None


class Restoration:
    """Gives a value that has just been read the shape that it was sent with."""

    def __init__(self, payload: Payload, hint: Hint, adapters: Adapters) -> None:
        self._payload = payload
        self._hint = hint
        self._adapters = adapters

    def of(self, value: object, shape: Shape) -> object:
        return self._restored(value, shape, functools.cache(lambda: json.loads(self._payload.data)))

    def _restored(self, value: Any, shape: Shape, source: Callable[[], Any]) -> object:
        """Restore one value's shape. `source` returns its JSON, which is seldom needed."""
        if isinstance(shape, list):
            return self._restored_items(value, shape, source)
        if shape is None:
            return value
        value = self._as_the_member_sent(value, shape["class"], source)
        if subclass := self._subclass_sent(value, shape["class"]):
            own = Restoration(self._payload, subclass, self._adapters)
            return own._restored(own._read_whole(source, subclass), shape, source)
        if (fields := fields_of(value)) is None:
            return value
        if isinstance(value, BaseModel):
            value.__pydantic_fields_set__.difference_update(shape.get("unset", ()))
        else:
            self._assign_what_init_leaves_out(value, source)
            fields = fields_of(value) or {}
        for name, inner in shape.get("in", {}).items():
            if name in fields:
                part = functools.partial(_field_of, source, value, name)
                if (restored := self._restored(fields[name], inner, part)) is not fields[name]:
                    object.__setattr__(value, name, restored)  # It may be frozen.
        return value

    def _restored_items(self, value: Any, runs: list[Any], source: Callable[[], Any]) -> object:
        shapes = [shape for count, shape in runs for _ in range(count)]
        if not isinstance(value, list | tuple | deque | dict) or len(value) != len(shapes):
            return value
        parts = functools.cache(lambda: _items_of(source()))
        old = _items_of(value)
        new = [
            self._restored(item, shape, functools.partial(_item_of, parts, index))
            for index, (item, shape) in enumerate(zip(old, shapes, strict=True))
        ]
        if all(each is other for each, other in zip(new, old, strict=True)):
            return value
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(new)
        for key, item in zip(
            value if isinstance(value, dict) else itertools.count(), new, strict=False
        ):
            value[key] = item
        return value

    def _as_the_member_sent(self, value: object, sent: str, source: Callable[[], Any]) -> object:
        """Read the value as the member that was sent, if it is of the receiver's own union."""
        module, _, name = sent.partition(":")
        if type(value).__qualname__ == name and type(value).__module__ == module:
            return value
        rivals = self._adapters.derived(rivals_in, self._hint).get(type(value), ())
        named = [each for each in rivals if class_of(each).__qualname__ == name]
        # A class may have moved to another module since.
        named.sort(key=lambda each: class_of(each).__module__ != module)
        if named and class_of(named[0]) is not type(value):
            return self._read(source, named[0], value)
        return value

    def _subclass_sent(self, value: object, sent: str) -> type | None:
        if type(value).__qualname__ == sent.partition(":")[2] or fields_of(value) is None:
            return None
        rivals = self._adapters.derived(rivals_in, self._hint).get(type(value), ())
        return subclass_sent(self._payload, sent, [type(value), *map(class_of, rivals)])

    def _read_whole(self, source: Callable[[], Any], cls: type) -> object:
        if (adapter := self._adapters[cls]) is None:
            raise TypeError(f"A {cls.__name__} can't be read from a payload.")
        try:
            return read_json(json.dumps(source()).encode(), adapter, has_subclasses=True)
        except ValidationError as error:  # A ValidationError would be retried as the base class.
            raise TypeError(f"A value is not a valid {cls.__name__} ({describe(error)}).") from None

    def _assign_what_init_leaves_out(self, value: Any, source: Callable[[], Any]) -> None:
        for field in dataclasses.fields(value):
            if not field.init:
                part = functools.partial(_field_of, source, value, field.name)
                hint = field_hints(type(value)).get(field.name, Any)
                if (
                    assigned := self._read(part, hint, dataclasses.MISSING)
                ) is not dataclasses.MISSING:
                    object.__setattr__(value, field.name, assigned)

    def _read(self, source: Callable[[], Any], hint: Hint, otherwise: object) -> object:
        adapter = self._adapters[hint]
        try:
            return read_json(json.dumps(source()).encode(), adapter) if adapter else otherwise
        except (ValidationError, LookupError, TypeError):  # A serialiser has changed the layout.
            return otherwise


def _items_of(container: Any) -> list[object]:
    return list(container.values() if isinstance(container, Mapping) else container)


def _item_of(items: Callable[[], list[object]], index: int) -> object:
    return items()[index]


def _field_of(source: Callable[[], Any], owner: object, name: str) -> object:
    tree = source()
    if isinstance(owner, RootModel):
        return tree
    field = getattr(owner, "__pydantic_fields__", {}).get(name)
    alias = field and field.serialization_alias
    return tree[alias if alias in tree else name]
