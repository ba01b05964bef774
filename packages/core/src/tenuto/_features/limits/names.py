"""What a semaphore's line and its readers agree on."""

HOLDERS = "tenuto.semaphore.holders.v1"
MADE_WAY = "It was cancelled, and a new job needs its id."
"""The reason of a termination after which a holder keeps its place while its attempts run."""


def line_id(key: str) -> str:
    return f"tenuto-semaphore:{key}"
