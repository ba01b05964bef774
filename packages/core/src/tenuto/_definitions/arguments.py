"""Checking, before a call is sent, that its arguments will arrive."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from tenuto._base.generics import Hint
from tenuto._definitions.signatures import Signature
from tenuto._payloads.fit import Change, TypedByHand, surely_arrives
from tenuto._payloads.leaves import repeatable
from tenuto._payloads.writing import write_json

Why: TypeAlias = Callable[[object, Hint], str | None]
"""A function from a value and its type to why it doesn't fit, if it doesn't."""


class Arguments(tuple[object, ...]):
    """A call's arguments, which can be written any number of times."""

    skipped: tuple[int, ...] = ()
    """The positions that a default fills, since a later argument was passed by name."""
    keywords: tuple[str, ...] = ()
    """The names of the last values, which are for `**kwargs`."""

    @classmethod
    def of(cls, args: Sequence[object]) -> "Arguments":
        if isinstance(args, cls):
            return args
        # The converter sees to the generators that it can replace where they are.
        return cls(
            repeatable(each) if isinstance(each, Iterator | tuple) else each for each in args
        )

    @classmethod
    def of_call(
        cls, signature: Signature, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> "Arguments":
        extras = signature.extras(kwargs)
        kwargs = {name: each for name, each in kwargs.items() if name not in extras}
        values, skipped = signature.positions(args, kwargs), signature.skipped(args, kwargs)
        filled = (_filler(each) if index in skipped else each for index, each in enumerate(values))
        own = cls.of([*filled, *extras.values()])
        own.skipped, own.keywords = tuple(skipped), tuple(extras)
        return own

    def first_misfit(self, signature: Signature, why: Why) -> TypeError | None:
        count = len(self) - len(self.keywords)
        hints = [*signature.hints(count), *(signature.extra_hint for _ in self.keywords)]
        labels = [*range(1, count + 1), *map(repr, self.keywords)]
        for index, (value, hint, label) in enumerate(zip(self, hints, labels, strict=True)):
            if surely_arrives(value, hint) or index in self.skipped:
                continue
            if isinstance(reason := why(value, hint), Change):
                return reason.refusing(f"{signature}: argument {label}")
            if reason:
                expected = inspect.formatannotation(hint)
                found = "an object" if isinstance(value, TypedByHand) else type(value).__name__
                return TypeError(
                    f"{signature}: argument {label} must be {expected}, and is {found} ({reason})"
                )
        return None


def _filler(default: object) -> object:
    """What stands for a skipped default with a receiver that reads by position."""
    try:
        write_json(default)
    except (TypeError, ValueError):
        return None
    return default
