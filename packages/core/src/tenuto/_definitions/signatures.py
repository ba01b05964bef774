"""Which parameters of a function travel in payloads, and which are injected."""

import functools
import inspect
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, Self, get_args, get_origin, get_type_hints

from tenuto._base.errors import ConfigurationError
from tenuto._base.generics import Function, Hint


class _Injected:
    def __repr__(self) -> str:
        return "tenuto.INJECTED"

    def __getattr__(self, name: str) -> object:
        raise AttributeError(f"{self} has no {name!r}. In a plain call, pass the value yourself.")


INJECTED: Any = _Injected()
"""The default of an injected parameter that has its marker in `Annotated`, or has none."""

# By name, so that reading a signature imports neither library.
_MARKER_CLASSES = {
    "dependency_injector.wiring.Provide",
    "dependency_injector.wiring.Provider",
    "dependency_injector.wiring.Closing",
    "fastapi.params.Depends",
}


def is_marker(value: object) -> bool:
    return any(f"{c.__module__}.{c.__name__}" in _MARKER_CLASSES for c in type(value).__mro__)


def annotation_parts(parameter: Parameter) -> tuple[object, ...]:
    """The parameter's type, followed by whatever `Annotated` adds."""
    annotation = parameter.annotation
    if type(annotation).__name__ == "TypeAliasType":
        annotation = annotation.__value__
    return get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)


def marker_of(parameter: Parameter) -> object:
    """What marks the parameter as injected, or None."""
    for candidate in (parameter.default, *reversed(annotation_parts(parameter)[1:])):
        if is_marker(candidate):
            return candidate
    return INJECTED if parameter.default is INJECTED else None


def signature_of(function: Function) -> inspect.Signature:
    """The function's signature. From Python 3.14, an undefined name in it would raise."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _annotations_of(function: Function) -> dict[str, Hint]:
    signature = signature_of(function)
    found = {name: each.annotation for name, each in signature.parameters.items()}
    found["return"] = signature.return_annotation
    return {name: each for name, each in found.items() if each is not Parameter.empty}


def _hints(function: Function, *, include_extras: bool) -> dict[str, object]:
    """Read the hints one at a time, since an injected type may exist for type checkers only."""
    names = getattr(inspect.unwrap(function), "__globals__", {})
    hints: dict[str, object] = {}
    defaults = {name: each.default for name, each in signature_of(function).parameters.items()}
    for name, annotation in _annotations_of(function).items():
        one = SimpleNamespace(__annotations__={name: annotation})
        try:
            hints |= get_type_hints(one, names, include_extras=include_extras)
        except NameError as error:
            if not is_marker(defaults.get(name)):
                raise ConfigurationError(
                    f"{function.__qualname__} needs the type of {name!r} at run time, and {error}. "
                    "Import it outside of `if TYPE_CHECKING`, or define it earlier."
                ) from None
    return hints


@dataclass(frozen=True)
class Signature:
    label: str
    sent: inspect.Signature
    """The parameters that travel, annotated with plain types."""
    injected: tuple[Parameter, ...]
    returns: Hint
    extra: Parameter | None = None
    """The function's `**kwargs`. Those values travel last, and their names in a header."""

    @classmethod
    def of(cls, function: Function, *, is_method: bool = False) -> Self:
        label = function.__qualname__
        hints = _hints(function, include_extras=False)
        annotations = _hints(function, include_extras=True)
        parameters = list(signature_of(function).parameters.values())[int(is_method) :]
        sent: list[Parameter] = []
        injected: list[Parameter] = []
        extra = None
        for declared in parameters:
            parameter = declared.replace(annotation=annotations.get(declared.name, Any))
            if marker_of(parameter) is not None:
                injected.append(parameter)
            elif parameter.kind is Parameter.VAR_KEYWORD:
                extra = parameter.replace(annotation=hints.get(parameter.name, Any))
            elif injected and parameter.kind <= Parameter.VAR_POSITIONAL:
                raise ConfigurationError(
                    f"{label}: {parameter.name!r} comes after the injected {injected[0].name!r}. "
                    "Injected parameters come last."
                )
            else:
                sent.append(parameter.replace(annotation=hints.get(parameter.name, Any)))
        return cls(label, inspect.Signature(sent), tuple(injected), hints.get("return"), extra)

    def hints(self, count: int) -> list[Any]:
        """The types of the first `count` arguments."""
        hints = []
        for parameter in self.sent.parameters.values():
            hints += [parameter.annotation] * (
                count if parameter.kind is Parameter.VAR_POSITIONAL else 1
            )
        return (hints + [Any] * count)[:count]

    def extras(self, kwargs: Mapping[str, object]) -> dict[str, object]:
        """The keyword arguments that `**kwargs` takes."""
        own = {*self.names, *(parameter.name for parameter in self.injected)}
        return {name: each for name, each in kwargs.items() if self.extra and name not in own}

    def positions(self, args: Sequence[object], kwargs: Mapping[str, object]) -> tuple[object, ...]:
        """A call's arguments in order. Defaults fill the gaps, but not the end."""
        names = [parameter.name for parameter in self.injected]
        try:
            bound = self.sent.bind(*args, **kwargs)
        except TypeError as error:
            if names and (kwargs.keys() & names or len(args) > len(self.sent.parameters)):
                raise TypeError(
                    f"{self}: {error}. The worker injects {', '.join(names)}: don't pass it."
                ) from None
            raise TypeError(f"{self}: {error}") from None
        if not kwargs:
            return tuple(args)
        count = 1 + max(i for i, name in enumerate(self.sent.parameters) if name in bound.arguments)
        bound.apply_defaults()
        return (*bound.args, *bound.kwargs.values())[:count]

    def skipped(self, args: Sequence[object], kwargs: Mapping[str, object]) -> list[int]:
        """The gaps that `positions` fills."""
        named = [index for index, name in enumerate(self.names) if name in kwargs]
        return [index for index in range(len(args), max(named, default=0)) if index not in named]

    def split(self, values: Sequence[object]) -> tuple[Sequence[object], dict[str, object]]:
        """Turn positions back into a call, with the keyword-only arguments by name."""
        names = self._keyword_only
        first = len(self.sent.parameters) - len(names)
        if not names or len(values) > first + len(names):
            return values, {}
        return values[:first], dict(zip(names, values[first:], strict=False))

    def require_positions(self) -> None:
        """Temporal stores arguments by position, so each must have one."""
        kinds = {each.kind: each.name for each in self.sent.parameters.values()}
        if Parameter.VAR_POSITIONAL in kinds and self._keyword_only:
            raise ConfigurationError(
                f"{self}: Temporal passes arguments by position, so {self._keyword_only[0]!r} "
                f"can't come after *{kinds[Parameter.VAR_POSITIONAL]}."
            )

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(
            f"*{name}" if each.kind is Parameter.VAR_POSITIONAL else name
            for name, each in self.sent.parameters.items()
        )

    @property
    def extra_hint(self) -> Hint:
        return self.extra.annotation if self.extra else Any

    @property
    def whole(self) -> inspect.Signature:
        """The parameters that a caller may pass."""
        return inspect.Signature([*self.sent.parameters.values(), *filter(None, [self.extra])])

    @functools.cached_property
    def _keyword_only(self) -> list[str]:
        return [p.name for p in self.sent.parameters.values() if p.kind is Parameter.KEYWORD_ONLY]

    def __str__(self) -> str:
        return f"{self.label}{self.whole}"
