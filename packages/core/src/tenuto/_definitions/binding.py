"""Matching the values of a call to the parameters that its receiver has now, by their names."""

from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import NamedTuple, TypeVar

from tenuto._base.generics import Hint
from tenuto._definitions.headers import Parameters
from tenuto._definitions.signatures import Signature

T = TypeVar("T")


class Binding(NamedTuple):
    signature: Signature
    places: Sequence[int | None] | None = None
    """The receiver's position of each value, or None for one that only fills a gap.

    Without the list, each value stays where it is.
    """

    def hints(self, count: int) -> list[Hint]:
        """The type of each value, in the order in which they were sent."""
        if self.places is None:
            return self.signature.hints(count)
        hints = self.signature.hints(count + len(self.signature.names))
        return [object if place is None else hints[place] for place in self.places]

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


def parameters_of(signature: Signature, skipped: Sequence[int] = ()) -> Parameters:
    return Parameters(signature.names, tuple(skipped))


def bind(signature: Signature, sent: Parameters, count: int) -> Binding:
    """Raises TypeError where the place of a value would be a guess."""
    if not sent.names or (sent.names == signature.names and not sent.skipped):
        return Binding(signature)
    theirs, ours = _spelled_out(sent.names, count), _spelled_out(signature.names, count)
    if count > len(theirs):  # An interceptor has added to them.
        return Binding(signature)
    passed = {theirs[index]: index for index in range(count) if index not in sent.skipped}
    places = {index: ours.index(name) for name, index in passed.items() if name in ours}
    has_moved = any(index != place for index, place in places.items())
    new = [name for name in ours if name not in theirs]
    gone = [name for name in passed if name not in ours]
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
    return Binding(signature, [places.get(index) for index in range(count)])


def _spelled_out(names: Sequence[str], count: int) -> list[str]:
    """The parameters' names, with one for each value that `*args` may take."""
    if names and names[-1].startswith("*"):
        return [*names[:-1], *(f"*{number}" for number in range(count))]
    return list(names)
