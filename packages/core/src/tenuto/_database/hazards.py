"""Warnings of set-ups that would void "once, and only if committed" without a word."""

import functools
import logging
import re
from typing import NamedTuple

from tenuto._base.errors import TenutoError

_WRITE = re.compile(
    r"\s*(/\*.*?\*/\s*)*(WITH\b.*\b)?(INSERT|(?<!FOR )UPDATE|DELETE|REPLACE|MERGE|TRUNCATE)\s",
    re.IGNORECASE | re.DOTALL,
)
_ON_OWN_TABLES = re.compile(r"[^(]{0,100}\btenuto_(outbox|result)\b")


class OutboxCall(NamedTuple):
    """A request that the app has just put in the outbox."""

    kind: str
    workflow_id: str
    site: str
    """The file and line of the call."""


def is_write(sql: object) -> bool:
    """Whether it changes rows of the app's. Tenuto's own tables don't count."""
    return isinstance(sql, str) and bool(_WRITE.match(sql)) and not _ON_OWN_TABLES.match(sql)


@functools.cache
def warn_of_write_elsewhere(activity: str, database: str, fix: str) -> None:
    logging.getLogger("tenuto.activity").warning(
        "The transactional activity %s writes to %s outside of its transaction, so that write "
        "can happen more than once. %s",
        activity,
        database,
        fix,
    )


@functools.cache
def warn_of_another_session(activity: str) -> None:
    logging.getLogger("tenuto.activity").warning(
        "The transactional activity %s uses a session of its own, whose writes can happen more "
        "than once. Use current_session() from tenuto.sqlalchemy, also as its dependency.",
        activity,
    )


def lost(call: OutboxCall) -> TenutoError:
    return TenutoError(
        f"{call.site}: the outbox's {call.kind} of {call.workflow_id!r} will never be sent, since "
        "its session was closed with no commit after it. Make the call before session.commit(), "
        "or give it up with session.rollback()."
    )
