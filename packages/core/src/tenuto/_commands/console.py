"""Where a command writes."""

import itertools
import logging
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Protocol

from tenuto._payloads.writing import write_strict_json


class Stream(Protocol):
    def write(self, text: str, /) -> object: ...

    def flush(self) -> object: ...


class Console:
    def __init__(self, out: Stream | None = None, err: Stream | None = None) -> None:
        self.out = out or sys.stdout
        self.err = err or sys.stderr

    def say(self, text: str) -> None:
        self.out.write(f"{text}\n")
        self.out.flush()

    def json(self, value: object) -> None:
        self.say(write_strict_json(value).decode())

    def tell(self, arguments: Namespace, outcome: object, sentence: str) -> None:
        if arguments.json:
            self.json(outcome)
        else:
            self.say(printable(sentence))

    def json_array(self, values: Iterable[object]) -> None:
        """Print a JSON array with one item on each line, so that any number can stream."""
        pending = "["
        for index, value in enumerate(values):
            self.say(pending + "," * bool(index))
            pending = write_strict_json(value).decode()
        self.say(f"{pending}]")

    def table(self, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Print a table. Its columns fit the first 100 rows, so that any number can stream."""
        lines = ([printable(cell) for cell in row] for row in rows)
        first = [list(heads), *itertools.islice(lines, 100)]
        widths = [max(map(len, column)) for column in zip(*first, strict=True)]
        for cells in itertools.chain(first, lines):
            self.say("  ".join(map(str.ljust, cells, widths)).rstrip())

    def error(self, text: str) -> None:
        self.err.write("".join(f"error: {printable(line)}\n" for line in text.splitlines()))
        self.err.flush()


def in_utc(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def printable(text: object) -> str:
    """Escape newlines and control characters, so that users' text is safe on a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def show_logs() -> None:
    """Print the log records that the app's own handlers don't, for long-running commands."""
    handler = logging.StreamHandler()
    handler.addFilter(_has_no_other_handler)
    line = "%(asctime)s %(levelname)s %(name)s: %(message)s"
    logging.basicConfig(level=logging.INFO, format=line, handlers=[handler])


def _has_no_other_handler(record: logging.LogRecord) -> bool:
    logger = logging.getLogger(record.name)
    while logger.parent:
        for other in logger.handlers:
            is_on_screen = getattr(other, "stream", None) in (sys.stdout, sys.stderr)
            if is_on_screen and record.levelno >= other.level and other.filter(record):
                return False
        logger = logger.parent
    return True
