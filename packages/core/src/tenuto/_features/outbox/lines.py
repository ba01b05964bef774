"""Finding the first row of each id, without reading a long line anew for each of its rows."""

from collections import deque
from collections.abc import Collection, Iterable

from tenuto._features.outbox.table import OutboxTable, Row

_READ_WHOLE_AFTER = 3
_MOST_FOLLOWED = 1000


class Lines:
    """What one relay knows of the lines that it is working through.

    A line that was read at one moment has every row that must go before any of its own. So a
    relay that has itself taken one row out of it may go on to the next.
    """

    def __init__(self, table: OutboxTable, *, passing: bool) -> None:
        """With `passing`, the lines leave out early signals."""
        self._table, self._passing = table, passing
        self._streaks: dict[str, int] = {}
        """How many rows in a row this relay has taken out of each line."""
        self._ahead: dict[str, deque[int]] = {}
        self._claimed: tuple[dict[str, deque[int]], dict[str, int]] = {}, {}

    def claim(self, workflow_ids: Collection[str]) -> list[Row]:
        known = {id: rows for id in workflow_ids if (rows := self._ahead.pop(id, None))}
        streaks = {id: self._streaks.pop(id, 0) for id in workflow_ids}
        for id in streaks.keys() - known.keys():
            if streaks[id] >= _READ_WHOLE_AFTER:
                known[id] = deque(self._table.line(id, passing=self._passing))
        others = self._table.firsts(streaks.keys() - known.keys(), passing=self._passing)
        self._claimed = known, streaks
        return self._table.claim([*others, *(rows.popleft() for rows in known.values() if rows)])

    def note_gone(self, rows: Iterable[Row]) -> None:
        """Note those of the last claim that have left their lines."""
        known, streaks = self._claimed
        if len(self._streaks) > _MOST_FOLLOWED:
            self._streaks, self._ahead = {}, {}
        for id in (row.workflow_id for row in rows):
            self._streaks[id] = streaks.get(id, 0) + 1
            self._ahead[id] = known.get(id, deque())
