"""Retries in a test."""

from temporalio.api.common.v1 import RetryPolicy

MOST_ATTEMPTS = 10


def hurry(policy: RetryPolicy) -> None:
    """No back-off, and an end to the retries."""
    policy.initial_interval.FromMilliseconds(1)
    policy.maximum_interval.FromMilliseconds(1)
    policy.backoff_coefficient = 1
    policy.maximum_attempts = policy.maximum_attempts or MOST_ATTEMPTS
