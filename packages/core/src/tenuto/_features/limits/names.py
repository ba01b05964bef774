"""What a semaphore's line and its readers agree on."""

HOLDERS = "tenuto.semaphore.holders.v1"


def line_id(key: str) -> str:
    return f"tenuto-semaphore:{key}"
