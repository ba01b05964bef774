"""Files with users' data, which the other users of a host must not read."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


def make_directory(path: Path) -> None:
    """Make a directory, or close one to others. A group that shares its parent keeps access."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(PermissionError):  # Another member of the group may have made it.
        _set_mode(path, private=0o700, shared=0o2770)


def create(path: Path) -> BinaryIO:
    file = open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    _set_mode(path, private=0o600, shared=0o640)
    return file


def _set_mode(path: Path, *, private: int, shared: int) -> None:
    mode, parent = private, path.parent.stat()
    if parent.st_mode & stat.S_IWGRP and not parent.st_mode & stat.S_ISVTX and os.name == "posix":
        with suppress(PermissionError):
            os.chown(path, -1, parent.st_gid)
            mode = shared
    path.chmod(mode)
