"""Visibility queries."""


def quoted(text: str) -> str:
    """A string literal. Users' text stays text in it."""
    return "'{}'".format(text.replace("\\", "\\\\").replace("'", "\\'"))
