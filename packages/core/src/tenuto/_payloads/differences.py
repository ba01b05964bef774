"""Finding where a decoded value differs from the one sent. Messages name paths, never values."""

from collections import deque
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from enum import Enum

from pydantic import BaseModel

from tenuto._payloads.leaves import fields_of

_SEQUENCES = (list, tuple, deque)


def differences(
    sent: object, arrived: object, path: str, *, converts: bool, allows_json: bool
) -> Iterator[str]:
    """Name each difference. `converts` says that the sender has asked for another type.

    With `allows_json`, anything may arrive as its plain JSON.
    """
    if isinstance(sent, Iterator) or isinstance(arrived, Iterator):
        return
    sent = list(sent) if isinstance(sent, range | KeysView | ValuesView | ItemsView) else sent
    ours, theirs = _parts(sent), _parts(arrived)
    is_other_kind = type(sent).__qualname__ != type(arrived).__qualname__
    if is_other_kind and allows_json and type(arrived) in (dict, list, str, int, float):
        return
    other_kind = f"{path} is sent as {type(sent).__name__} and arrives as {type(arrived).__name__}"
    if ours is None or theirs is None:
        is_nan = sent != sent and arrived != arrived
        # The sandbox has its own copy of an enum that is defined beside a workflow.
        is_same_member = isinstance(sent, Enum) and repr(sent) == repr(arrived)
        cannot_tell = not is_other_kind and type(sent).__eq__ is object.__eq__
        is_same = is_nan or is_same_member or (cannot_tell and not isinstance(sent, Enum))
        if sent != arrived and not is_same and not (converts and is_other_kind):
            yield other_kind if is_other_kind else f"{path} arrives changed"
        return
    is_asked_for = converts and fields_of(sent) is None
    if isinstance(sent, Mapping) and is_asked_for:
        ours, theirs = _by_text(ours), _by_text(theirs) | _by_alias(arrived, theirs)
    found = False
    for key, part in ours.items():
        place = (
            f"{path}.{key}" if fields_of(sent) is not None else f"{path}[{_shown(key, arrived)}]"
        )
        if key not in theirs:
            found = True
            is_retyped = str(key) in map(str, theirs)
            yield f"a key of {path} arrives as another type" if is_retyped else f"{place} is lost"
            continue
        # A dict that becomes an object is then subject to its validators, as its sender expects.
        if is_asked_for and fields_of(arrived) is not None and _parts(part) is None:
            continue
        for each in differences(
            part, theirs[key], place, converts=is_asked_for, allows_json=allows_json
        ):
            found = True
            yield each
    if found or is_asked_for:
        return
    if is_other_kind and sent != arrived:
        yield other_kind
    elif len(theirs) > len(ours):
        yield f"{path} arrives with more in it"


def _parts(value: object) -> Mapping[object, object] | None:
    if (fields := fields_of(value)) is not None:
        extras = (
            (value.model_extra, value.__pydantic_private__) if isinstance(value, BaseModel) else ()
        )
        return {name: each for part in (fields, *extras) for name, each in (part or {}).items()}
    if isinstance(value, Mapping):
        return value
    return dict(enumerate(value)) if isinstance(value, _SEQUENCES) else None


def _by_text(parts: Mapping[object, object]) -> dict[object, object]:
    return {str(getattr(key, "value", key)): part for key, part in parts.items()}


def _by_alias(model: object, parts: Mapping[object, object]) -> dict[object, object]:
    fields = getattr(type(model), "__pydantic_fields__", {})
    return {
        str(getattr(alias, "path", [alias])[0]): parts.get(name)
        for name, field in fields.items()
        for alias in getattr(field.validation_alias, "choices", [field.validation_alias])
    }


def _shown(key: object, container: object) -> str:
    """A key for a message. A mapping's key is hidden unless it looks like a name, not user data."""
    return repr(key) if str(key).isidentifier() or not isinstance(container, Mapping) else "..."
