"""Which workflow ids a relay tries next, so that no backlog holds up a fresh row."""

from collections import OrderedDict
from collections.abc import Iterable

from tenuto._base.clocks import monotonic
from tenuto._features.outbox.gathering import Gatherer
from tenuto._features.outbox.table import Due, OutboxTable

BATCH = 50
_GROUPS_AT_ONCE = 10
_FRESH_SECONDS = 0.1
# Reading a large table is slow, so that gets a twentieth of the time.
_LOOKING_SHARE = 1 / 20
# But a look may only have met a frozen process, or a database that was restarting.
_LONGEST_REST_SECONDS = 5
_QUICK_LOOK_SECONDS = 0.05


class Agenda:
    def __init__(self, table: OutboxTable, gatherer: Gatherer) -> None:
        self._table, self._gatherer = table, gatherer
        self._groups = OrderedDict[str, None]()
        self._untried, self._tried, self._moving = (OrderedDict[str, None]() for _ in range(3))
        self._last_id = 0
        self._next_look = self._next_glance = 0.0

    def __bool__(self) -> bool:
        return bool(self._untried or self._tried or self._moving or self._groups)

    def look(self) -> None:
        """Read the whole table, for rows that have become due or have committed late."""
        if (began := monotonic()) >= self._next_look:
            self._last_id = self._table.last_id()
            self._add(self._table.due_lines())
            self._groups.update(dict.fromkeys(self._gatherer.due()))
            if (took := monotonic() - began) > _QUICK_LOOK_SECONDS:
                self._next_look = began + min(took / _LOOKING_SHARE, took + _LONGEST_REST_SECONDS)
            self._next_glance = monotonic() + _FRESH_SECONDS

    def go_on_with(self, workflow_ids: Iterable[str]) -> None:
        """Note ids whose next row may be due now."""
        self._moving.update(dict.fromkeys(workflow_ids))

    def gather(self) -> None:
        """Make a few batches of jobs, for `take` to give. A large group waits for its next turn."""
        for group in _pop(self._groups, _GROUPS_AT_ONCE):
            batch, left, due_in = self._gatherer.gather(group)
            self.go_on_with(filter(None, [batch]))
            if batch and left and not due_in:
                self._groups[group] = None

    def take(self) -> set[str]:
        """The next batch. The newest untried rows are in it, and so are the oldest."""
        if monotonic() >= self._next_glance:
            added = self._table.added_after(self._last_id)
            self._last_id = added[-1].id if added else self._last_id
            self._next_glance = monotonic() + _FRESH_SECONDS
            self._add(added)
        batch = _pop(self._untried, BATCH // 2, last=True) | _pop(self._untried, BATCH // 2)
        return (
            batch | _pop(self._tried, max(BATCH - len(batch), 10)) | _pop(self._moving, 2 * BATCH)
        )

    def _add(self, found: Iterable[Due]) -> None:
        for each in found:
            (self._tried if each.has_been_tried else self._untried)[each.workflow_id] = None


def _pop(ids: OrderedDict[str, None], most: int, *, last: bool = False) -> set[str]:
    return {ids.popitem(last)[0] for _ in range(min(most, len(ids)))}
