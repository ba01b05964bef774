"""Checking, before a call is sent, that its arguments will arrive."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from temporalio.common import RawValue
from temporalio.converter import DataConverter

from tenuto._definitions.signatures import Signature
from tenuto._payloads.fit import TypedByHand, why_not

_SCALARS = (bool, int, float, str)


def check_arguments(signature: Signature, args: Sequence[object], converter: DataConverter) -> None:
    """Raise TypeError for the wrong number or type of arguments."""
    signature.positions(args, {})
    if error := first_misfit(signature, args, lambda value, hint: why_not(value, hint, converter)):
        raise error


def first_misfit(
    signature: Signature, args: Sequence[object], why: Callable[[object, object], str | None]
) -> TypeError | None:
    for index, (value, hint) in enumerate(zip(args, signature.hints(len(args)), strict=True)):
        if hint is Any or isinstance(value, RawValue) or (hint in _SCALARS and type(value) is hint):
            continue
        if reason := why(value, hint):
            expected = inspect.formatannotation(hint)
            found = "an object" if isinstance(value, TypedByHand) else type(value).__name__
            return TypeError(
                f"{signature}: argument {index + 1} must be {expected}, and is {found} ({reason})"
            )
    return None
