"""Form fields for a type. Each argument, and each field of a model in it, gets its own."""

import dataclasses
import enum
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, FiniteFloat, JsonValue, TypeAdapter

from tenuto._base.durations import as_timedelta
from tenuto._dashboard.wording import label

Path: TypeAlias = tuple[str, ...]
_DEEPEST = 4


@dataclass
class Field:
    parse: Callable[[str], object]
    """Raises ValueError if the text doesn't fit."""
    advice: str = ""
    """What to type, for when the text doesn't fit."""
    help: str = ""
    widget: Literal["text", "checkbox", "select", "lines"] = "text"
    choices: Mapping[str, str] = dataclasses.field(default_factory=dict)
    empty: object = None
    """The value of no text. If that is None, the field may be required."""
    label: str = ""
    is_required: bool = False
    initial: str = ""


def fields_for(
    path: Path, hint: Any, default: object, zone: tzinfo | None, *, may_be_left_out: bool = False
) -> Iterator[tuple[Path, Field]]:
    """Yield the form fields for a value of that type. A `default` of `...` means none."""
    hint, may_be_none = without_none(hint)
    is_optional = may_be_left_out or may_be_none or default is not ...
    if len(path) < _DEEPEST and (members := members_of(hint)):
        for name, (inner, own) in members.items():
            yield from fields_for((*path, name), inner, own, zone, may_be_left_out=is_optional)
        return
    field = _field(hint, may_be_none or may_be_left_out, zone)
    field.label = ": ".join(map(label, path))
    field.is_required = field.empty is None and not is_optional
    if isinstance(default, bool) and not may_be_left_out:
        field.initial = "yes" if default else "no" * may_be_none
    elif isinstance(default, str | int | float | Decimal | enum.Enum) and not may_be_left_out:
        field.initial = default.name if isinstance(default, enum.Enum) else str(default)
        field.empty = "" if hint is str and not may_be_none else field.empty
    elif default is not ... and default is not None:
        field.help = f"{field.help} Leave it empty for the default.".strip()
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


def _field(hint: Any, may_be_empty: bool, zone: tzinfo | None) -> Field:
    origin, inner = get_origin(hint), [each for each in get_args(hint) if each is not ...]
    if hint is bool and may_be_empty:
        return _choice({"yes": True, "no": False})
    if hint is bool:
        return Field(bool, widget="checkbox", empty=False)
    if origin is Literal:
        return _choice({str(each): each for each in inner})
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        return _choice(hint.__members__)
    item = _scalar(inner[-1], zone) if inner else None
    if origin in (list, set, frozenset, tuple) and len(inner) == 1 and item:
        return _lines(item)
    if origin is dict and inner[:1] == [str] and item:
        return _pairs(item)
    advice = 'Write it as JSON, as in {"size": 3} or ["a", "b"].'
    return _scalar(hint, zone) or Field(
        TypeAdapter(JsonValue).validate_json, advice, advice, "lines"
    )


def _scalar(hint: Any, zone: tzinfo | None) -> Field | None:
    def moment(text: str) -> datetime:
        typed = datetime.fromisoformat(text)
        return typed if typed.tzinfo else typed.replace(tzinfo=zone)

    def with_example(parse: Callable[[str], object], example: str) -> Field:
        return Field(parse, f"Write it as in {example}.", f"As in {example}.")

    kinds: dict[object, Field] = {
        str: Field(str),
        int: Field(int, "Enter a whole number."),
        float: Field(TypeAdapter(FiniteFloat).validate_strings, "Enter a number, as in 1.5."),
        Decimal: Field(TypeAdapter(Decimal).validate_strings, "Enter a number, as in 1.50."),
        uuid.UUID: Field(uuid.UUID, "Enter a UUID."),
        date: with_example(date.fromisoformat, "2030-01-31"),
        datetime: with_example(moment, "2030-01-31 14:30" + f", in {zone}" * bool(zone)),
        time: with_example(time.fromisoformat, "14:30"),
        timedelta: with_example(_duration, "90 s, 1 h 30 min or 3 days"),
    }
    return kinds.get(without_none(hint)[0])


def _duration(text: str) -> timedelta:
    if not text[-1:].isalpha():  # "01:30" and "5" could each mean two things.
        raise ValueError(text)
    try:
        return as_timedelta(text, "It")
    except TypeError:
        raise ValueError(text) from None


def _choice(values: Mapping[str, object]) -> Field:
    def parse(text: str) -> object:
        if text not in values:
            raise ValueError(text)
        return values[text]

    choices = {"": "Choose…"} | {name: label(name.lower()) for name in values}
    return Field(parse, "Choose one of the list.", widget="select", choices=choices)


def _lines(item: Field) -> Field:
    def parse(text: str) -> list[object]:
        return [item.parse(line) for line in _filled(text)]

    return Field(
        parse, f"{item.advice} Put one on each line.", "One on each line.", "lines", empty=[]
    )


def _pairs(item: Field) -> Field:
    def parse(text: str) -> dict[str, object]:
        pairs = (line.split("=", 1) for line in _filled(text))
        return {name.strip(): item.parse(value.strip()) for name, value in pairs}

    advice = f"Write each line as name = value. {item.advice}".strip()
    return Field(parse, advice, "One on each line, as name = value.", "lines", empty={})


def _filled(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
