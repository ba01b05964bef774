"""A form for each signal, update and query of a workflow."""

import uuid
from collections.abc import Mapping
from datetime import tzinfo
from inspect import Parameter, Signature
from typing import Any, Literal, TypeAlias

from pydantic import TypeAdapter, ValidationError

from tenuto._dashboard.fields import Field, Path, fields_for, members_of, without_none
from tenuto._dashboard.wording import label

Kind: TypeAlias = Literal["signal", "update", "query"]
_BUTTONS = {"signal": "Send", "update": "Apply", "query": "Ask"}
_LEFT_OUT: Any = object()


class Form:
    """The form for a workflow whose types are not known here."""

    def __init__(self, kind: Kind, name: str = "") -> None:
        self.kind, self.name, self.button = kind, name, _BUTTONS[kind]
        self.title, self.token = label(name) or f"Any {kind}", uuid.uuid4().hex
        self.fields = {
            "name": Field(str, label="Name", is_required=True),
            "arguments": Field(
                str, label="Arguments", help='As JSON, with commas between them: "text", 7'
            ),
        }
        self.typed: Mapping[str, str] | None = None
        self.errors: dict[str, str] = {}
        """The errors by field. That of the whole form is under ""."""

    def read(self, typed: Mapping[str, str]) -> str | list[object]:
        """Return the arguments. They count only if there are no `errors` then."""
        self.typed, self.token = typed, typed.get("token") or self.token
        values = {}
        for key, field in self.fields.items():
            text = typed.get(key, "").strip()
            try:
                values[key] = field.parse(text) if text else field.empty
            except ValueError:
                self.errors[key] = field.advice
            if field.is_required and not text:
                self.errors[key] = "This field is required."
        return [] if self.errors else self._arguments(values)

    def _arguments(self, values: Mapping[str, Any]) -> str | list[object]:
        return str(values["arguments"] or "")


class TypedForm(Form):
    def __init__(self, kind: Kind, name: str, signature: Signature, zone: tzinfo | None) -> None:
        super().__init__(kind, name)
        self._parameters = list(signature.parameters.values())
        self.fields = {
            _key(path): field
            for each in self._parameters
            for path, field in fields_for((each.name,), _hint(each), _default(each), zone)
        }

    def _arguments(self, values: Mapping[str, Any]) -> list[object]:
        arguments: list[object] = []
        for each in self._parameters:
            given = self._given(values, (each.name,), _hint(each), _default(each))
            try:
                value = each.default if given is _LEFT_OUT else _as_its_type(given, _hint(each))
            except ValidationError as error:
                self._show(each.name, error)
            else:
                arguments += value if each.kind is each.VAR_POSITIONAL else [value]
        return arguments

    def _given(self, values: Mapping[str, Any], path: Path, hint: Any, default: object) -> object:
        (plain, may_be_none), key = without_none(hint), _key(path)
        value = values.get(key)
        is_empty = value is None or (value in ([], {}) and default is not ...)
        if key not in self.fields:
            members = {n: self._given(values, (*path, n), *m) for n, m in members_of(plain).items()}
            value = {name: each for name, each in members.items() if each is not _LEFT_OUT}
            is_empty = all(
                values[k] is None or values[k] in ([], {})
                for k in values
                if k.startswith(f"{key}.")
            )
            if not (may_be_none or default is not ...):
                return value
        if not is_empty:
            return value
        # Only a default that was shown can have been cleared.
        was_shown = key in self.fields and self.fields[key].initial
        return None if may_be_none and (default is ... or was_shown) else _LEFT_OUT

    def _show(self, name: str, error: ValidationError) -> None:
        for problem in error.errors():
            key = _key((name, *map(str, problem["loc"])))
            words = (
                problem["msg"].removeprefix("Value error, ").replace("Input should", "This must")
            )
            self.errors[key if key in self.fields else ""] = f"{words.rstrip('.')}."


def _key(path: Path) -> str:
    return ".".join(("arg", *path))


def _hint(parameter: Parameter) -> Any:
    own: Any = parameter.annotation
    return list[own] if parameter.kind is parameter.VAR_POSITIONAL else own


def _default(parameter: Parameter) -> object:
    return ... if parameter.default is parameter.empty else parameter.default


def _as_its_type(value: object, hint: Any) -> Any:
    return TypeAdapter(hint).validate_python(value, by_name=True)
