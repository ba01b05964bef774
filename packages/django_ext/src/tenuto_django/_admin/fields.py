"""Form fields for a type. Each argument, and each field of a model in it, gets its own."""

import dataclasses
import enum
import uuid
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

from django import forms
from pydantic import BaseModel

from tenuto_django._admin.wording import label

Path: TypeAlias = tuple[str, ...]
_DEEPEST = 4
_LINES = {"rows": 3}


def fields_for(
    path: Path, hint: Any, default: object = ..., *, may_be_left_out: bool = False
) -> Iterator[tuple[Path, forms.Field]]:
    """Yield the form fields for a value of that type. A `default` of `...` means none."""
    hint, may_be_none = without_none(hint)
    if len(path) < _DEEPEST and (members := members_of(hint)):
        for name, (inner, own) in members.items():
            is_optional = may_be_left_out or may_be_none or default is not ...
            yield from fields_for((*path, name), inner, own, may_be_left_out=is_optional)
        return
    field = _field(hint, may_be_none or may_be_left_out)
    field.label = ": ".join(map(label, path))
    field.required &= default is ... and not (may_be_none or may_be_left_out)
    if isinstance(default, bool) and may_be_none and not may_be_left_out:
        field.initial = "yes" if default else "no"
    elif isinstance(default, str | int | float | Decimal | enum.Enum) and not may_be_left_out:
        field.initial = default.name if isinstance(default, enum.Enum) else default
    elif default is not ... and default is not None:
        field.help_text = f"{field.help_text} Leave it empty for the default.".strip()
    yield path, field


def without_none(hint: Any) -> tuple[Any, bool]:
    while get_origin(hint) is Annotated or hasattr(hint, "__supertype__"):
        hint = getattr(hint, "__supertype__", None) or get_args(hint)[0]
    if get_origin(hint) not in (Union, UnionType):
        return hint, False
    others = [each for each in get_args(hint) if each is not NoneType]
    return without_none(others[0])[0] if len(others) == 1 else hint, NoneType in get_args(hint)


def members_of(hint: Any) -> Mapping[str, tuple[Any, object]]:
    """The type and the default of each field of a model or a dataclass."""
    if get_origin(hint) or not isinstance(hint, type):
        return {}
    if issubclass(hint, BaseModel):
        return {
            name: (each.annotation, ... if each.is_required() else each.default)
            for name, each in hint.model_fields.items()
        }
    if not dataclasses.is_dataclass(hint):
        return {}
    hints, missing = get_type_hints(hint), dataclasses.MISSING
    return {
        each.name: (
            hints[each.name],
            ... if each.default is each.default_factory is missing else each.default,
        )
        for each in dataclasses.fields(hint)
        if each.init
    }


def _field(hint: Any, may_be_empty: bool) -> forms.Field:
    origin, inner = get_origin(hint), [each for each in get_args(hint) if each is not ...]
    if hint is bool and may_be_empty:
        return _choice({"yes": True, "no": False})
    if hint is bool:
        return forms.BooleanField(required=False)
    if origin is Literal:
        return _choice({str(each): each for each in inner})
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        return _choice(hint.__members__)
    if origin in (list, set, frozenset, tuple) and len(inner) == 1 and (item := _scalar(inner[0])):
        return _Lines(item)
    if origin is dict and inner[:1] == [str] and (item := _scalar(inner[1])):
        return _Pairs(item)
    said = "No field fits this type, so write it as JSON."
    return _scalar(hint) or forms.JSONField(help_text=said, widget=forms.Textarea(_LINES))


def _scalar(hint: Any) -> forms.Field | None:
    kinds: dict[object, tuple[type[forms.Field], str]] = {
        str: (forms.CharField, ""),
        int: (forms.IntegerField, ""),
        float: (forms.FloatField, ""),
        Decimal: (forms.DecimalField, ""),
        uuid.UUID: (forms.UUIDField, ""),
        date: (forms.DateField, "As in 2030-01-31."),
        datetime: (forms.DateTimeField, "As in 2030-01-31 14:30."),
        time: (forms.TimeField, "As in 14:30."),
        timedelta: (forms.DurationField, "As in 01:30:00, or 3 days."),
    }
    kind, example = kinds.get(without_none(hint)[0], (None, ""))
    return kind(help_text=example) if kind else None


def _choice(values: Mapping[str, object]) -> forms.Field:
    choices = [("", "Choose…"), *((name, label(name.lower())) for name in values)]
    return forms.TypedChoiceField(choices=choices, coerce=values.__getitem__, empty_value=None)


class _Lines(forms.Field):
    def __init__(self, item: forms.Field, how: str = "One on each line.") -> None:
        super().__init__(required=False, help_text=how, widget=forms.Textarea(_LINES))
        self._item = item

    def to_python(self, value: str | None) -> object:
        return [self._item.clean(line) for line in _lines(value)]


class _Pairs(_Lines):
    def __init__(self, item: forms.Field) -> None:
        super().__init__(item, "One on each line, as name = value.")

    def to_python(self, value: str | None) -> object:
        pairs = (line.partition("=") for line in _lines(value))
        return {name.strip(): self._item.clean(text.strip()) for name, _, text in pairs}


def _lines(text: str | None) -> list[str]:
    return [line.strip() for line in (text or "").splitlines() if line.strip()]
