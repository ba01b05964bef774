"""What one test, its worker and its workflows share."""

from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from tenuto._base.clocks import real_now, real_time_ns
from tenuto._base.side_queues import features_queue
from tenuto._testing.mocks import Mocked
from tenuto._testing.schedules import KitSchedules


class ActivityTimeout(Exception):  # noqa: N818
    """A mock's `side_effect` that makes the attempt time out at once."""


class Clock:
    """Real time plus an offset. It keeps past offsets, so that a replay sees the same times."""

    def __init__(self) -> None:
        self._changes = [(0, 0)]

    @property
    def offset(self) -> int:
        return self._changes[-1][1]

    def now(self) -> datetime:
        return real_now() + timedelta(microseconds=self.offset // 1000)

    def at(self, real_ns: int) -> int:
        latest = bisect_right(self._changes, real_ns, key=lambda change: change[0]) - 1
        return real_ns + self._changes[latest][1]

    def raise_offset(self, offset: int) -> None:
        if offset > self.offset:
            self._changes.append((real_time_ns(), offset))


@dataclass
class Run:
    workflow_id: str
    is_a_helper: bool
    """Whether the run is one of Tenuto's helpers, which look after other runs on a timer."""
    timers: dict[int, int] = field(default_factory=dict)
    """When each timer is due, by its sequence number."""
    in_transit: set[tuple[str, int]] = field(default_factory=set)
    """Signals and cancellations on their way to other workflows."""


@dataclass
class KitState:
    queues: list[str]
    remote_activities: set[str | None]
    clock: Clock = field(default_factory=Clock)
    runs: dict[str, Run] = field(default_factory=dict)
    resting_helpers: set[str] = field(default_factory=set)
    """The helpers that have had a look since any other timer fired."""
    workflow_ids: dict[str, None] = field(default_factory=dict)
    standalone_ids: dict[str, None] = field(default_factory=dict)
    starts: dict[str, object] = field(default_factory=dict)
    """The requests that started something, by run."""
    mocks: dict[tuple[str, str | None], Mocked] = field(default_factory=dict)
    """The mocks, by kind and name."""
    endpoints: dict[str, str] = field(default_factory=dict)
    """The endpoint of each of the app's Nexus services."""
    schedules: KitSchedules = field(init=False)
    expected: tuple[type[BaseException], ...] = ()
    bug: BaseException | None = None

    def __post_init__(self) -> None:
        self.schedules = KitSchedules(self.clock.now)

    @property
    def queue_of_mocks(self) -> str:
        return features_queue(self.queues[0])

    def fail(self, error: BaseException) -> None:
        self.bug = self.bug or error

    def raise_bug(self) -> None:
        if self.bug:
            raise self.bug
