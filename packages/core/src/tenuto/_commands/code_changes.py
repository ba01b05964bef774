"""Watching the app's code for changes, for `--reload`."""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path

import watchfiles


def changed_files() -> Iterator[str | None]:
    """Yield a changed file, or None, five times a second. Watching starts at the first `next`."""
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    script = Path(sys.argv[0]).resolve()
    roots = {Path.cwd(), *([script.parent] if script.name == "manage.py" else [])}
    for changes in watchfiles.watch(
        *roots,
        watch_filter=watchfiles.PythonFilter(),
        rust_timeout=200,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        yield min((path for _, path in changes), default=None)
