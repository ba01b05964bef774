"""What a workflow, its activities and its readers agree on. Histories hold these formats."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from temporalio.api.common.v1 import Payload

from tenuto._definitions.headers import Header
from tenuto._payloads.packing import packed, unpacked

STATE = "tenuto.live.v1"
EVENTS = "tenuto.events.v1"
NEWS = "tenuto.news.v1"
"""The signal that brings an activity's news, and the key of the last in its result's metadata."""
MOST_EVENT_BYTES = 256 * 1024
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


def checked_progress(done: float, total: float | None, message: str) -> Progress:
    for name, number in (("done", done), ("total", 0 if total is None else total)):
        if not isinstance(number, int | float):
            raise TypeError(f"set_progress: {name} must be a number, not {number!r}.")
        if not 0 <= number < math.inf:
            raise ValueError(f"set_progress: {name} must be finite and not negative: {number}.")
    text = str(message)[:_MOST_MESSAGE_CHARACTERS]
    return Progress(done, total, text.encode(errors="replace").decode())  # JSON has no surrogates.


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
    """What an attempt sends its workflow. It may arrive twice, or after what was sent later."""

    sender: str
    number: int
    """Counts the sender's news."""
    first: int
    """How many of the sender's events came before these."""


@dataclass(frozen=True, kw_only=True)
class Page(_Bundle):
    """What a run answers a reader."""

    after: int
    """The id just before that of its first event."""
    has_more: bool
    earlier_run: str | None
    """The run to read first, if the reader may lack some of its events."""


@dataclass(frozen=True)
class Handover(Header):
    """What a run hands to the one that continues it."""

    KEY = "tenuto-events-v1"

    last_id: int = 0
    run: str | None = None
    """The latest that had events."""
    progress: Progress | None = None


@dataclass(frozen=True)
class Audience(Header):
    """The run that gets the events of a map's tasks. The map keeps the progress itself."""

    KEY = "tenuto-audience-v1"

    workflow_id: str | None = None
    run_id: str | None = None
