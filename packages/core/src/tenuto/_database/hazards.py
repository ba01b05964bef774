"""Detecting writes and lost calls that would break the guarantee "once, and only if committed"."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tenuto._base.errors import ConfigurationError, TenutoError

_COMMENT = r"/\*.*?\*/|--[^\n]*"
_VERB = r"(?:INSERT|UPDATE|DELETE|REPLACE|MERGE|TRUNCATE)\s"
_BEGINNING = re.compile(rf"(?:\s|{_COMMENT})*+(?:({_VERB})|WITH\s)", re.IGNORECASE | re.DOTALL)
_NO_WRITE = re.compile(
    rf"""'[^']*'|"[^"]*"|`[^`]*`|{_COMMENT}|\bFOR (?:NO KEY )?UPDATE""", re.IGNORECASE | re.DOTALL
)
_WRITE = re.compile(rf"\b{_VERB}", re.IGNORECASE)
_ON_OWN_TABLES = re.compile(r"[^(]{0,100}\btenuto_(outbox|result)\b")


class OutboxCall(NamedTuple):
    """A request that the app has just put in the outbox."""

    kind: str
    workflow_id: str
    site: str
    """The file and line of the call."""


def is_write(sql: object) -> bool:
    """Whether a statement writes to the app's tables. Tenuto's own don't count."""
    if not isinstance(sql, str) or not (found := _BEGINNING.match(sql)):
        return False
    return bool(found[1] or _WRITE.search(_NO_WRITE.sub(" ", sql))) and not _ON_OWN_TABLES.match(
        sql
    )


def has_written(sql: object, cursor: Any) -> bool:
    """`is_write`, for a statement that has just run on that cursor and may have found no row."""
    if not is_write(sql):
        return False
    is_counted = cursor.description is None and "TRUNCATE" not in str(sql)[:200].upper()
    return not (is_counted and cursor.rowcount == 0)


class WriteGuard(NamedTuple):
    """Keeps a transactional activity's writes inside of its transaction."""

    activity: str
    other_databases: Sequence[str]

    def check(self, sql: object, names: Sequence[str], fix: str) -> None:
        """Refuse a write outside of the transaction, unless its database is an allowed one."""
        if is_write(sql) and set(names).isdisjoint(self.other_databases):
            raise ConfigurationError(
                f"The transactional activity {self.activity} writes to the database {names[0]!r} "
                f"outside of its transaction, so that write could happen more than once. {fix} If "
                f"it may be repeated, declare the activity with other_databases=({names[-1]!r},)."
            )


def lost(call: OutboxCall) -> TenutoError:
    return TenutoError(
        f"{call.site}: the outbox's {call.kind} of {call.workflow_id!r} will never be sent, since "
        "its session was closed with no commit after it. Make the call before session.commit(), "
        "or give it up with session.rollback()."
    )
