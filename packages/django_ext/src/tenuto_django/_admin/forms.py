"""A form for each signal, update and query of a workflow."""

import uuid
from inspect import Parameter, Signature
from typing import Any, Literal, TypeAlias

from django import forms
from django.http import QueryDict
from pydantic import TypeAdapter, ValidationError

from tenuto_django._admin.fields import Path, fields_for, members_of, without_none
from tenuto_django._admin.pages import inspector
from tenuto_django._admin.wording import label

Kind: TypeAlias = Literal["signal", "update", "query"]
_BUTTONS = {"signal": "Send", "update": "Apply", "query": "Ask"}
_LEFT_OUT: Any = object()


class HandlerForm(forms.Form):
    def __init__(self, kind: Kind, name: str, posted: QueryDict | None) -> None:
        super().__init__(posted, auto_id=f"{kind}-{uuid.uuid4().hex[:8]}-%s", label_suffix="")
        self.kind, self.name = kind, name
        self.title, self.button = label(name), _BUTTONS[kind]
        self.token = (posted or QueryDict()).get("token") or uuid.uuid4().hex
        self.arguments: str | list[object] = []


class RawForm(HandlerForm):
    """The form for a workflow whose types are not known here."""

    def __init__(self, kind: Kind, posted: QueryDict | None) -> None:
        super().__init__(kind, "", posted)
        self.title = f"Any {kind}"
        self.fields["name"] = forms.CharField(label="Name")
        self.fields["arguments"] = forms.CharField(
            required=False, help_text='As JSON, with commas between them: "text", 7'
        )

    def clean(self) -> None:
        self.name, self.arguments = (self.cleaned_data.get(n, "") for n in ("name", "arguments"))


class TypedForm(HandlerForm):
    def __init__(self, kind: Kind, name: str, signature: Signature, posted: QueryDict | None):
        super().__init__(kind, name, posted)
        self._parameters = list(signature.parameters.values())
        for each in self._parameters:
            for path, field in fields_for((each.name,), _hint(each), _default(each)):
                self.fields[_key(path)] = field

    def clean(self) -> None:
        if self.errors:
            return
        values: list[object] = []
        for each in self._parameters:
            given = self._given((each.name,), _hint(each), _default(each))
            try:
                value = each.default if given is _LEFT_OUT else _as_its_type(given, _hint(each))
            except ValidationError as error:
                self._show(each.name, error)
            else:
                values += value if each.kind is each.VAR_POSITIONAL else [value]
        self.arguments = values

    def _given(self, path: Path, hint: Any, default: object) -> object:
        plain, may_be_none = without_none(hint)
        value: Any = self.cleaned_data.get(_key(path))
        is_empty = value is None or value == "" or (value in ([], {}) and default is not ...)
        if _key(path) not in self.fields:
            members = {n: self._given((*path, n), *each) for n, each in members_of(plain).items()}
            value = {name: each for name, each in members.items() if each is not _LEFT_OUT}
            is_empty = not any(
                self.data.get(key) for key in self.fields if key.startswith(f"{_key(path)}.")
            )
            if not (may_be_none or default is not ...):
                return value
        if not is_empty:
            return value
        # Only a default that was shown can have been cleared.
        was_shown = getattr(self.fields.get(_key(path)), "initial", None) is not None
        return None if may_be_none and (default is ... or was_shown) else _LEFT_OUT

    def _show(self, name: str, error: ValidationError) -> None:
        for problem in error.errors():
            key = _key((name, *map(str, problem["loc"])))
            words = (
                problem["msg"].removeprefix("Value error, ").replace("Input should", "This must")
            )
            self.add_error(key if key in self.fields else None, f"{words.rstrip('.')}.")


def forms_of(workflow: str, *, is_open: bool) -> list[HandlerForm]:
    found: list[HandlerForm] = []
    kinds: tuple[Kind, ...] = ("signal", "update", "query") if is_open else ("query",)
    for kind in kinds:
        signatures = inspector().signatures(workflow, kind)
        if signatures is None:
            found.append(RawForm(kind, None))
        found += [TypedForm(kind, *each, None) for each in (signatures or {}).items()]
    return found


def posted_form(workflow: str, kind: Kind, posted: QueryDict) -> HandlerForm:
    name = posted.get("name", "")
    signature = (inspector().signatures(workflow, kind) or {}).get(name)
    if signature is None or "arguments" in posted:
        return RawForm(kind, posted)
    return TypedForm(kind, name, signature, posted)


def _key(path: Path) -> str:
    return ".".join(("arg", *path))


def _hint(parameter: Parameter) -> Any:
    own: Any = parameter.annotation
    return list[own] if parameter.kind is parameter.VAR_POSITIONAL else own


def _default(parameter: Parameter) -> object:
    return ... if parameter.default is parameter.empty else parameter.default


def _as_its_type(value: object, hint: Any) -> Any:
    return TypeAdapter(hint).validate_python(value, by_name=True)
