"""Python's standard types that JSON lacks, for a receiver whose annotation doesn't name them.

They travel in the payload's metadata, as a list of nodes whose last is the value's own:

    a leaf       ["Decimal"]
    a container  ["tuple", [[2, 0], [1, null]]], where each pair is a number of items and their node
    a dict       ["dict", the items' pairs, the keys' pairs]
    an object    ["object", [["price", 0]]], with a node for each field that needs one
    a record     ["record", [["price", 0]]], for a small dict of text keys, which may be read as one
"""

import itertools
import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from temporalio.api.common.v1 import Payload

from tenuto._base.generics import Hint
from tenuto._payloads.hints import Adapters, allows, hint_of_field, hint_of_item, hint_of_keys
from tenuto._payloads.leaves import fields_of

METADATA_KEY = "tenuto-types-v1"

_AS_IN_JSON = frozenset({str, int, float, bool, type(None)})
_LEAVES = (Decimal, UUID, datetime, date, time, timedelta, bytes)
_CONTAINERS = (list, tuple, set, frozenset, deque)
_KEYS = (bool, int, float, type(None))
_MOST_FIELDS = 100
_BY_NAME: dict[str, Any] = {each.__name__: each for each in (*_LEAVES, *_CONTAINERS, *_KEYS)}


NOTES_OF_SCALARS: dict[type, dict[str, bytes]] = {
    **{kind: {} for kind in (str, int, float, bool)},
    **{
        kind: {METADATA_KEY: b'[["%b"]]' % kind.__name__.encode()} for kind in (Decimal, UUID, date)
    },
}
"""The metadata for a value of a type that has no parts and no zone."""


def note_types(value: object, payload: Payload) -> None:
    notes = _Notes()
    if notes.node_of(value) is not None:
        payload.metadata[METADATA_KEY] = json.dumps([*notes.nodes], separators=(",", ":")).encode()


def notes_a_set(payload: Payload) -> bool:
    return b'set"' in payload.metadata.get(METADATA_KEY, b"")


def drop_types(payload: Payload) -> Payload:
    """Remove the note of types, for a reader that is promised plain JSON values."""
    payload.metadata.pop(METADATA_KEY, None)
    return payload


def restore_types(value: object, payload: Payload, hint: Hint, adapters: Adapters) -> object:
    """Restore the types that were sent, where the hint allows them. No other class is ever made."""
    if METADATA_KEY not in payload.metadata:
        return value
    nodes = json.loads(payload.metadata[METADATA_KEY])
    return _Restoration(nodes, adapters).of(value, len(nodes) - 1, hint)


class _Notes:
    def __init__(self) -> None:
        self.nodes: dict[tuple[object, ...], int] = {}
        """Each distinct node's index. Equal nodes share one, so a long uniform list stays small."""

    def node_of(self, value: Any) -> int | None:
        if type(value) in _AS_IN_JSON:
            return None
        if isinstance(value, dict):
            if len(value) <= _MOST_FIELDS and {str}.issuperset(map(type, value)):
                return self._by_name("record", value)
            items = self._runs(map(self.node_of, value.values()))
            keys = self._runs(map(self._node_of_key, value))
            return self._number("dict", items, keys) if items or keys else None
        if type(value) in _LEAVES:
            return self._number(type(value).__name__)
        if (fields := fields_of(value)) is not None:
            return self._by_name("object", fields)
        kind = next((each for each in (*_CONTAINERS, *_LEAVES) if isinstance(value, each)), None)
        if kind not in _CONTAINERS:
            return self._number(kind.__name__) if kind else None
        is_plain = _AS_IN_JSON.issuperset(map(type, value))
        items = () if is_plain else self._runs(map(self.node_of, value))
        return self._number(kind.__name__, items) if items or kind is not list else None

    def _by_name(self, kind: str, parts: Mapping[str, object]) -> int | None:
        if _AS_IN_JSON.issuperset(map(type, parts.values())):
            return None
        found = ((name, self.node_of(each)) for name, each in parts.items())
        inner = tuple(each for each in found if each[1] is not None)
        return self._number(kind, inner) if inner else None

    def _node_of_key(self, key: object) -> int | None:
        if type(key) in _KEYS:
            return self._number(type(key).__name__)
        return self.node_of(key) if isinstance(key, _LEAVES) else None

    def _number(self, *node: object) -> int:
        return self.nodes.setdefault(node, len(self.nodes))

    def _runs(self, nodes: Iterable[int | None]) -> tuple[tuple[int, int | None], ...]:
        runs = tuple((len([*run]), node) for node, run in itertools.groupby(nodes))
        return runs if any(node is not None for _, node in runs) else ()


class _Restoration:
    def __init__(self, nodes: Sequence[Any], adapters: Adapters) -> None:
        self._nodes = nodes
        self._adapters = adapters
        self._derived = adapters.derived

    def of(self, value: Any, number: int | None, hint: Hint) -> object:
        if number is None or type(value) in _LEAVES:
            return value
        name, *parts = self._nodes[number]
        if name == "record" and isinstance(value, dict):
            for key, inner in parts[0]:
                if key in value:
                    value[key] = self._item(value[key], inner, hint, dict, key)
            return value
        if name in ("object", "record"):
            return self._of_fields(value, parts[0], hint)
        if name == "dict":
            return self._of_dict(value, *parts, hint=hint)
        kind = _BY_NAME[name]
        if kind in _CONTAINERS:
            return self._of_container(value, kind, parts[0], hint)
        if type(value) not in (str, list) or not self._derived(allows, hint, kind):
            return value
        if kind is Decimal or (kind is bytes and isinstance(value, list)):
            return kind(value)
        adapter = self._adapters[kind]
        return None if kind is type(None) or not adapter else adapter.validate_python(value)

    def _of_fields(self, value: object, inner: Iterable[Any], hint: Hint) -> object:
        fields = fields_of(value) or {}
        for name, number in inner:
            if name in fields:
                own = self._derived(hint_of_field, hint, type(value), name)
                if (restored := self.of(fields[name], number, own)) is not fields[name]:
                    object.__setattr__(value, name, restored)  # It may be frozen.
        return value

    def _of_dict(self, value: Any, items: Any, keys: Any, *, hint: Hint) -> object:
        if not isinstance(value, dict):
            return value
        pairs = zip(value.items(), _each(keys, len(value)), _each(items, len(value)), strict=True)
        for_keys = self._derived(hint_of_keys, hint)
        restored = [
            (self.of(key, of_key, for_keys), self._item(item, number, hint, dict, key))
            for (key, item), of_key, number in pairs
        ]
        value.clear()
        value.update(restored)
        return value

    def _of_container(self, value: Any, kind: type, runs: Any, hint: Hint) -> object:
        if not isinstance(value, _CONTAINERS):
            return value
        has_lost_its_order = isinstance(value, set | frozenset) and len(runs) > 1
        numbers = _each(() if has_lost_its_order else runs, len(value))
        items = [
            self._item(item, number, hint, type(value), index)
            for index, (item, number) in enumerate(zip(value, numbers, strict=True))
        ]
        if not isinstance(value, kind) and self._derived(allows, hint, kind):
            return kind(items)
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return getattr(value, "_make", type(value))(items)

    def _item(
        self, item: object, number: int | None, hint: Hint, kind: type, key: object
    ) -> object:
        if number is None:
            return item
        return self.of(item, number, self._derived(hint_of_item, hint, kind)(key))


def _each(runs: Sequence[Any], count: int) -> Iterator[int | None]:
    """A node for each of that many items, and none if a validator has changed their number."""
    if sum(times for times, _ in runs) != count:
        return itertools.repeat(None, count)
    return itertools.chain.from_iterable(itertools.repeat(node, times) for times, node in runs)
