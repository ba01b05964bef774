"""Matching the values of a call to the parameters that its receiver has now, by their names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import Parameter
from typing import TypeVar

from tenuto._base.generics import Hint
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.headers import CallRules, Parameters
from tenuto._definitions.options import class_name
from tenuto._definitions.signatures import Signature
from tenuto._definitions.specs import ActivitySpec

T = TypeVar("T")


@dataclass(frozen=True)
class Binding:
    signature: Signature
    places: Sequence[int | None] | None = None
    """The receiver's position of each value, or None for one that has none.

    Without the list, each value stays where it is.
    """
    extras: Mapping[int, str] = field(default_factory=dict)
    """The names of the values that go to `**kwargs`, by their index."""

    def hints(self, count: int) -> list[Hint]:
        """The type of each value, in the order in which they were sent."""
        if self.places is None:
            return self.signature.hints(count)
        hints = self.signature.hints(count + len(self.signature.names))
        unplaced = dict.fromkeys(self.extras, self.signature.extra_hint)
        return [
            unplaced.get(index, object) if place is None else hints[place]
            for index, place in enumerate(self.places)
        ]

    def call(self, values: Sequence[object]) -> tuple[Sequence[object], dict[str, object]]:
        """The values as the arguments and keyword arguments of the receiver."""
        args, named = self.signature.split(self.arrange(values))
        return args, named | {name: values[index] for index, name in self.extras.items()}

    def by_name(self, values: Sequence[object]) -> dict[str, object]:
        """The values that were passed. Those of `*args` are a tuple under its name."""
        names, named, rest = self.signature.names, {}, []
        for place, value in zip(self.places or range(len(values)), values, strict=True):
            if place is not None and place < len(names) and not names[place].startswith("*"):
                named[names[place]] = value
            elif place is not None:
                rest.append(value)
        if rest and names and names[-1].startswith("*"):
            named[names[-1].removeprefix("*")] = tuple(rest)
        return named | {name: values[index] for index, name in self.extras.items()}

    def arrange(
        self, values: Sequence[T], fill: Callable[[Hint], T] = lambda each: each
    ) -> list[T]:
        """The values in the receiver's order. `fill` is given the default of each gap."""
        if self.places is None:
            return list(values)
        placed = {p: each for p, each in zip(self.places, values, strict=True) if p is not None}
        parameters = list(self.signature.sent.parameters.values())
        return [
            placed[place] if place in placed else fill(parameters[place].default)
            for place in range(max(placed, default=-1) + 1)
        ]


def parameters_of(signature: Signature, arguments: Arguments | None = None) -> Parameters:
    if arguments is None:
        return Parameters(signature.names)
    return Parameters(signature.names, arguments.skipped, arguments.keywords)


def rules_of(spec: ActivitySpec, arguments: Arguments | None = None) -> CallRules:
    parameters = parameters_of(spec.signature, arguments)
    if "retry_on" not in spec.overrides:
        return CallRules(parameters=parameters)
    errors = spec.overrides["retry_on"]
    names = map(class_name, (BaseException,) if errors is None else errors)
    return CallRules(list(names), parameters)


def bind(signature: Signature, sent: Parameters, count: int) -> Binding:
    """Raises TypeError where the place of a value would be a guess."""
    if sent in (Parameters(), parameters_of(signature)):
        return Binding(signature)
    positional = count - len(sent.keywords)
    theirs, ours = _spelled_out(sent.names, positional), _spelled_out(signature.names, positional)
    if positional > len(theirs):  # An interceptor has added to them.
        return Binding(signature)
    passed = {theirs[index]: index for index in range(positional) if index not in sent.skipped}
    places = {index: ours.index(name) for name, index in passed.items() if name in ours}
    has_moved = any(index != place for index, place in places.items())
    new = [name for name in ours if name not in (*theirs, *sent.keywords)]
    gone = [name for name in passed if name not in ours]
    extras = dict(enumerate(sent.keywords, positional))
    places |= {i: ours.index(extras.pop(i)) for i, name in [*extras.items()] if name in ours}
    if signature.extra and not (new or any(name.startswith("*") for name in gone)):
        extras, gone = {passed[name]: name for name in gone} | extras, []
    if extras and not signature.extra:
        raise TypeError(f"{signature} was called with {', '.join(map(repr, extras.values()))}.")
    is_added_to = len([name for name in new if not name.startswith("*")]) > len(gone)
    needed = [
        name
        for name, each in signature.sent.parameters.items()
        if each.default is Parameter.empty and each.kind is not Parameter.VAR_POSITIONAL
    ]
    for name in gone:
        index = passed[name]
        successor = ours[index] if index < len(ours) else None
        # Among several new parameters, one with a default may be the addition and not the rename.
        if has_moved or successor not in new or (is_added_to and successor not in needed):
            raise TypeError(
                f"{signature} was called with {name!r}, of ({', '.join(sent.names)}), and which "
                "parameter that is now would be a guess. While calls wait, rename a parameter in "
                "one deploy, and move, add or remove others in another."
            )
        places[index] = index
    for name in needed:
        if ours.index(name) not in places.values():
            raise TypeError(f"{signature} was called without {name!r}. Give it a default.")
    return Binding(signature, [places.get(index) for index in range(count)], extras)


def _spelled_out(names: Sequence[str], count: int) -> list[str]:
    """The parameters' names, with one for each value that `*args` may take."""
    if names and names[-1].startswith("*"):
        return [*names[:-1], *(f"*{number}" for number in range(count))]
    return list(names)
