"""Failed jobs, grouped by what went wrong."""

import hashlib
import re
from collections import Counter, defaultdict
from contextlib import aclosing
from dataclasses import dataclass

from tenuto._inspection.selection import Selection

MOST_READ = 5000
_MOST_WORDINGS = 3
_PARTICULARS = re.compile(
    r"(?P<status>(?i:HTTP|status|code)[ :=]+\d{3}\b)"
    r"""|(?<!\w)('[^']*'|"[^"]*")|(?<![\w.+-])[\w.+-]*[\d@][\w.@-]*"""
)


@dataclass(frozen=True)
class Cause:
    job: str
    cause: str
    count: int


async def causes_of(chosen: Selection) -> list[Cause]:
    """The latest failures, the most frequent cause first.

    Errors that name their row are one cause. A few wordings, such as two missing keys, stay apart.
    """
    wordings, read = defaultdict[tuple[str, str], Counter[str]](Counter), 0
    async with aclosing(chosen.failures()) as jobs:
        async for job in jobs:
            wordings[job.name, in_general(job.cause)][job.cause] += 1
            if (read := read + 1) == MOST_READ:
                break
    causes = []
    for (name, general), counts in wordings.items():
        groups = counts if len(counts) <= _MOST_WORDINGS else {general: counts.total()}
        causes += [Cause(name, text, count) for text, count in groups.items()]
    return sorted(causes, key=lambda each: -each.count)


def in_general(cause: str) -> str:
    """The text without its ids, numbers, addresses and quotations."""
    kind, colon, message = cause.partition(": ")
    return kind + colon + _PARTICULARS.sub(lambda found: found["status"] or "…", message)


def key_of(cause: str) -> str:
    """A cause's name in a link, which must be short and is written to access logs."""
    return hashlib.sha256(cause.encode(errors="replace")).hexdigest()[:16]


def has_the_key(cause: str, key: str) -> bool:
    return key in (key_of(cause), key_of(in_general(cause)))
