"""What a workflow, its activities and its readers agree on. Histories hold these formats."""

import json
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, Self

from temporalio.api.common.v1 import Payload

from tenuto._definitions.headers import Header
from tenuto._payloads.packing import PART_BYTES, in_parts, packed, unpacked

STATE = "tenuto.live.v1"
EVENTS = "tenuto.events.v1"
NEWS = "tenuto.news.v1"
"""The key of an attempt's last progress in its result's metadata, and a signal in old histories."""
LOGGED = "tenuto-event-log-v1"
"""The patch of a run whose events have gone to its log, so that a replay needn't keep them."""
MOST_EVENT_BYTES = 256 * 1024
MOST_BUNDLED = 5000
_MOST_MESSAGE_CHARACTERS = 1000


@dataclass(frozen=True)
class Progress:
    """How far a workflow has come."""

    done: float
    """How many of its items are done."""
    total: float | None = None
    """How many there are, if that is known."""
    message: str = ""
    """What it is doing. A map gives its activity's name."""

    def __str__(self) -> str:
        done, total = (
            f"{each or 0:,.2f}".rstrip("0").rstrip(".") for each in (self.done, self.total)
        )
        return f"{done}{'' if self.total is None else f' of {total}'} {self.message}".strip()


@dataclass(frozen=True)
class Event:
    """What a workflow, or one of its activities, has published."""

    id: int
    """Larger than that of every earlier event of the workflow. Pass it as `after` to go on."""
    value: Any
    """The published value as plain JSON: a model or a dataclass arrives as a dict."""


def checked_progress(done: object, total: object, message: str | None) -> Progress:
    text = "" if message is None else str(message)[:_MOST_MESSAGE_CHARACTERS]
    text = text.encode(errors="replace").decode()  # JSON has no surrogates.
    return Progress(_plain(done, "done"), None if total is None else _plain(total, "total"), text)


def _plain(number: object, name: str) -> float:
    if not isinstance(number, numbers.Real | Decimal):
        raise TypeError(f"set_progress: {name} must be a number, not {number!r}.")
    plain = int(number) if isinstance(number, numbers.Integral) else float(number)
    if not 0 <= plain < math.inf:
        raise ValueError(f"set_progress: {name} must be finite and not negative: {number}.")
    return plain


@dataclass(frozen=True, kw_only=True)
class _Bundle:
    """Events and progress as one payload: a JSON object of the other fields, then the events."""

    events: Sequence[Payload] = ()
    progress: Progress | None = None

    def as_payload(self) -> Payload:
        head = {name: value for name, value in vars(self).items() if name != "events"}
        return packed([Payload(data=json.dumps(head, default=asdict).encode()), *self.events])

    @classmethod
    def read(cls, payload: Payload) -> Self:
        head, *events = unpacked(payload)
        fields = json.loads(head.data)
        fields["progress"] = fields["progress"] and Progress(**fields["progress"])
        return cls(**fields, events=events)


@dataclass(frozen=True, kw_only=True)
class News(_Bundle):
    """What a sender has published. It may arrive twice, or after what was sent later."""

    sender: str
    number: int
    """Counts the sender's news."""
    first: int
    """How many of the sender's events came before these."""


class Task(NamedTuple):
    """One try at a workflow's task. What it has published counts only if the server accepts it."""

    run_id: str
    event_id: int
    """The id of the event that says that the task has started."""
    started: int
    """The time of that event, in nanoseconds since 1970."""


@dataclass(frozen=True, kw_only=True)
class Entry(News):
    """What a log is sent."""

    progress_at: int = 0
    """When the progress was set, by the server's clock, in nanoseconds since 1970."""
    task: Task | None = None
    """The workflow's task that has published the events, if no activity has."""


@dataclass(frozen=True, kw_only=True)
class Page(_Bundle):
    """What a run answers a reader."""

    after: int
    """The id just before that of its first event."""
    has_more: bool
    earlier_run: str | None
    """The run to read first, if the reader may lack some of its events."""
    progress_at: int = 0


@dataclass(frozen=True)
class Handover(Header):
    """What a run hands to the one that continues it."""

    KEY = "tenuto-events-v1"

    last_id: int = 0
    run: str | None = None
    """The latest run that kept events."""
    progress: Progress | None = None
    progress_at: int = 0


@dataclass(frozen=True)
class Audience(Header):
    """The run that gets the events of a map's tasks. The map keeps the progress itself."""

    KEY = "tenuto-audience-v1"

    workflow_id: str | None = None
    run_id: str | None = None


def in_bundles(events: Iterable[Payload]) -> Iterator[list[Payload]]:
    """As many events at a time as one payload should hold."""
    for part in in_parts(([each] for each in events), MOST_BUNDLED, PART_BYTES):
        yield [each for [each] in part]


def microseconds(time: datetime) -> int:
    """Ids count on from a start in these, so they also grow when a workflow's id is used again."""
    return (time - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)
