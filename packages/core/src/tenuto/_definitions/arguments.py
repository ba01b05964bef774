"""Checking, before a call is sent, that its arguments will arrive."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from tenuto._base.generics import Hint
from tenuto._definitions.signatures import Signature
from tenuto._payloads.fit import TypedByHand, surely_arrives
from tenuto._payloads.leaves import repeatable

Why: TypeAlias = Callable[[object, Hint, str], str | None]
"""Given a value, its type and what to call it: why it doesn't fit, if it doesn't."""


class Arguments(tuple[object, ...]):
    """They can be written any number of times, and have been checked if `is_checked`."""

    is_checked = False

    @classmethod
    def of(cls, args: Sequence[object]) -> "Arguments":
        if isinstance(args, cls):
            return args
        # The converter sees to the generators that it can replace where they are.
        return cls(
            repeatable(each) if isinstance(each, Iterator | tuple) else each for each in args
        )

    def first_misfit(self, signature: Signature, why: Why) -> TypeError | None:
        self.is_checked = True
        for number, (value, hint) in enumerate(
            zip(self, signature.hints(len(self)), strict=True), 1
        ):
            if surely_arrives(value, hint):
                continue
            if reason := why(value, hint, f"Argument {number} of {signature.label}"):
                expected = inspect.formatannotation(hint)
                found = "an object" if isinstance(value, TypedByHand) else type(value).__name__
                return TypeError(
                    f"{signature}: argument {number} must be {expected}, and is {found} ({reason})"
                )
        return None
