"""Visibility queries."""

import re
from collections.abc import Iterable


def quoted(text: str) -> str:
    """A string literal. Users' text stays text in it."""
    return "'{}'".format(text.replace("\\", "\\\\").replace("'", "\\'"))


def one_of(attribute: str, values: Iterable[str]) -> str:
    return f"{attribute} IN ({', '.join(map(quoted, values))})"


def by_id(workflow_id: str, *, prefix: bool = False) -> str:
    """A query that finds at least the runs of this id, or of all ids that begin so.

    The server's SQL stores never match a double quote, a backslash or a control character, so
    the query stops short of the first.
    """
    plain = re.split(r'["\\\x00-\x1f]', workflow_id)[0]
    if plain == workflow_id and not prefix:
        return f"WorkflowId = {quoted(plain)}"
    return f"WorkflowId STARTS_WITH {quoted(plain)}" if plain else "WorkflowId != ''"
