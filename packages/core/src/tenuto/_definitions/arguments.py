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
        values, skipped = signature.positions(args, kwargs), signature.skipped(args, kwargs)
        own = cls.of([_filler(v) if index in skipped else v for index, v in enumerate(values)])
        own.skipped = tuple(skipped)
        return own

    def first_misfit(self, signature: Signature, why: Why) -> TypeError | None:
        for number, (value, hint) in enumerate(
            zip(self, signature.hints(len(self)), strict=True), 1
        ):
            if surely_arrives(value, hint) or number - 1 in self.skipped:
                continue
            if isinstance(reason := why(value, hint), Change):
                return reason.refusing(f"{signature}: argument {number}")
            if reason:
                expected = inspect.formatannotation(hint)
                found = "an object" if isinstance(value, TypedByHand) else type(value).__name__
                return TypeError(
                    f"{signature}: argument {number} must be {expected}, and is {found} ({reason})"
                )
        return None


def _filler(default: object) -> object:
    """What stands for a skipped default with a receiver that reads by position."""
    try:
        write_json(default)
    except (TypeError, ValueError):
        return None
    return default
