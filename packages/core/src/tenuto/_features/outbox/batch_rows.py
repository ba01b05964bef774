"""The SQL for the rows of batched jobs. `gathering.py` says in which order it runs."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tenuto._definitions.batching import LARGEST_BATCH
from tenuto._features.outbox.groups import Group
from tenuto._features.outbox.table import (
    BATCHED,
    FAILED,
    GATHERED,
    GATHERERS_LEASE,
    GATHERING,
    WAITING,
    OutboxTable,
    Row,
    id_in,
    storable,
)

_MS_TO_FINISH = 3000
"""After that, another relay finishes the batch."""
_DELETED_AT_ONCE = 1000
_NOT_YET_A_START = f"namespace = :namespace AND state IN ('{GATHERING}', '{GATHERED}')"


class Candidate(NamedTuple):
    id: int
    bytes: int
    ms_until_due: int
    state: str


class BatchRows:
    def __init__(self, table: OutboxTable) -> None:
        self._table, self._now = table, table.dialect.now_ms

    def due(self) -> list[str]:
        """The groups that have a batch to give, and the batches that were left unfinished."""
        sql = f"""SELECT workflow_id, state, count(*), min(due_ms) - {self._now} FROM tenuto_outbox
                  WHERE {_NOT_YET_A_START} GROUP BY workflow_id, state ORDER BY 4"""
        text = self._table.dialect.text
        return [
            text(id)
            for id, state, count, due in self._table.run(sql)
            if due <= 0 or (state == GATHERING and count >= Group.named(text(id)).size)
        ]

    def candidates(self, id: str, limit: int) -> list[Candidate]:
        """The first rows of a group, or of an unfinished batch."""
        sql = f"""SELECT id, length(request), due_ms - {self._now}, state FROM tenuto_outbox
                  WHERE workflow_id = :of AND {_NOT_YET_A_START}
                  ORDER BY workflow_id, id LIMIT {limit}"""
        return [*map(Candidate._make, self._table.run(sql, of=id))]

    def give_to(self, batch: str, row_ids: Iterable[int]) -> bool:
        """False if other relays have taken them all."""
        free = self._table.unless_locked(f"{id_in(row_ids)} AND state = '{GATHERING}'")
        sql = f"""{self._table.update} workflow_id = :batch, state = '{GATHERED}',
                      lease = '{GATHERERS_LEASE}', due_ms = {self._now} + {_MS_TO_FINISH}
                  WHERE {free}"""
        return bool(self._table.run(sql, batch=batch))

    def of(self, batch: str) -> list[Row]:
        return self._table.rows_of(self._table.namespace, batch, LARGEST_BATCH, GATHERED)

    def turn_into_start(self, row: Row, request: bytes) -> bool:
        """False if another relay is ahead."""
        table = self._table
        sql = f"""{table.update} kind = 'start', format = 1, request = {table.dialect.blob},
                      checksum = :checksum
                  WHERE id = :id AND state = '{GATHERED}' AND kind = '{BATCHED}'"""
        return bool(table.run(sql, id=row.id, **table.stored(request)))

    def delete(self, rows: Sequence[Row]) -> None:
        for first in range(0, len(rows), _DELETED_AT_ONCE):
            self._table.delete(rows[first : first + _DELETED_AT_ONCE])

    def let_go(self, start: Row) -> None:
        sql = f"""{self._table.update} state = '{WAITING}', due_ms = 0, lease = '', reason = '',
                      created_ms = {self._now} WHERE id = :id AND state = '{GATHERED}'"""
        self._table.run(sql, id=start.id)

    def put_off(self, rows: Sequence[Row], reason: str) -> None:
        sql = f"""{self._table.update} reason = :reason, due_ms = {self._now} + {_MS_TO_FINISH}
                  WHERE {id_in(row.id for row in rows)}"""
        self._table.run(sql, reason=storable(reason))

    def set_aside(self, row: Row, reason: str) -> None:
        """Fail it under an id of its own, where it holds up no other job."""
        sql = f"""{self._table.update} state = '{FAILED}', reason = :why, lease = '',
                      workflow_id = :apart WHERE id = :id"""
        apart = Group.named(row.workflow_id).new_batch_id()
        self._table.run(sql, id=row.id, why=reason, apart=apart)
