"""Checking, before a call is sent, that its arguments will arrive."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import TypeAlias

from temporalio.api.common.v1 import Payload

from tenuto._base.generics import Hint
from tenuto._definitions.signatures import Signature
from tenuto._payloads.fit import Change, TypedByHand, surely_arrives
from tenuto._payloads.leaves import repeatable
from tenuto._payloads.writing import write_json

Why: TypeAlias = Callable[[object, Hint], str | None]
"""A function from a value and its type to why it doesn't fit, if it doesn't."""


class Arguments(tuple[object, ...]):
    """A call's arguments, which can be written any number of times."""

    is_checked = False
    skipped: tuple[int, ...] = ()
    """The positions that a default fills, since a later argument was passed by name."""
    headers: Mapping[str, Payload] = {}
    """The headers of the call that takes them. The SDK lets only an interceptor add one."""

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

    @classmethod
    def headers_of(cls, args: Sequence[object]) -> dict[str, Payload]:
        """Copies, since the SDK encrypts a header in place."""
        return copy.deepcopy(dict(args.headers)) if isinstance(args, cls) and args.headers else {}

    def announce(self, name: str) -> "Arguments":
        """Announce them just before a workflow's call, whose interceptors get a plain tuple."""
        _announced.set((name, self))
        return self

    @classmethod
    def announced(cls, name: str, args: Sequence[object]) -> "Arguments":
        """Give an interceptor's tuple what was announced of it."""
        found, own = _announced.get(), cls.of(args)
        if found and found[0] == name:
            _announced.set(None)
            own.headers = found[1].headers
            own.is_checked = found[1].is_checked and [*map(id, own)] == [*map(id, found[1])]
        return own

    def first_misfit(self, signature: Signature, why: Why) -> TypeError | None:
        self.is_checked = True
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


_announced: ContextVar[tuple[str, Arguments] | None] = ContextVar("tenuto_call", default=None)
