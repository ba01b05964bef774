"""Converting shorthand options, such as seconds for a timeout, to the SDK's types."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from temporalio.api.common.v1 import RetryPolicy as RetryPolicyProto
from temporalio.common import (
    Priority,
    RetryPolicy,
    SearchAttributePair,
    SearchAttributeUpdate,
    TypedSearchAttributes,
)

from tenuto._base.durations import as_timedelta
from tenuto._base.generics import Options

SearchAttributes: TypeAlias = (
    TypedSearchAttributes | Sequence[SearchAttributePair[Any] | SearchAttributeUpdate[Any]]
)


def for_the_sdk(options: Mapping[str, object]) -> Options:
    """Convert options to the SDK's types, and refuse now what the SDK would refuse later."""
    return {name: _converted(name, value) for name, value in options.items()}


def _converted(name: str, value: object) -> object:
    if value is None:
        return None
    if name.endswith(("_timeout", "_delay", "_threshold")):
        return as_timedelta(value, name)
    if name == "retry_policy":
        return as_retry_policy(value)
    if name == "search_attributes" and isinstance(value, list | tuple):
        return TypedSearchAttributes([SearchAttributePair(each.key, each.value) for each in value])
    if name == "priority" and type(value) is int:
        return Priority(priority_key=value)
    if name == "priority" and not isinstance(value, Priority):
        raise TypeError("priority must be the SDK's Priority, or a number from 1, the highest.")
    return value


def as_retry_policy(value: object) -> RetryPolicy | None:
    if value is None:
        return None
    if not isinstance(value, RetryPolicy):
        raise TypeError("retry_policy must be the SDK's RetryPolicy.")
    longest, kinds = value.maximum_interval, value.non_retryable_error_types
    if isinstance(kinds, str | type):
        kinds = [kinds]
    policy = dataclasses.replace(
        value,
        initial_interval=as_timedelta(value.initial_interval, "initial_interval"),
        maximum_interval=longest if longest is None else as_timedelta(longest, "maximum_interval"),
        non_retryable_error_types=kinds and [getattr(each, "__name__", each) for each in kinds],
    )
    if not isinstance(policy.maximum_attempts, int):
        raise TypeError("maximum_attempts must be a whole number, or 0 for no limit.")
    policy.apply_to_proto(RetryPolicyProto())  # The SDK validates the rest.
    return policy
