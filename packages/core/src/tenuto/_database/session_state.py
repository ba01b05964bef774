"""Statements whose effect stays with a connection after its transaction has ended."""

import re

_LASTING = re.compile(
    r"(^|;)\s*(SET\s+(?!LOCAL\b|TRANSACTION\b|CONSTRAINTS\b)|USE\s|PRAGMA\s[^;]*=|LISTEN\s|ATTACH\s"
    r"|PREPARE\s|LOCK\s+TABLES\s|CREATE\s+(\w+\s+)?TEMP)"
    r"|\bset_config\s*\([^()]*,\s*(false|'f')\s*\)|\b(pg_(try_)?advisory_lock\w*|get_lock)\s*\(",
    re.IGNORECASE,
)


def changes_the_connection(sql: object) -> bool:
    return isinstance(sql, str) and bool(_LASTING.search(sql))
