"""Turning the rows of batched jobs into one row that starts their batch, which is sent as any is.

Each step is one statement that any relay can repeat, so a job is in exactly one batch:

1. The rows get the batch's id.
2. The first of them becomes the start, with all the jobs in it.
3. The others are deleted.
4. The start is let go.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from temporalio.common import RawValue, WorkflowIDConflictPolicy

from tenuto._app.connection import Connection
from tenuto._base.loops import run_blocking
from tenuto._base.plurals import counted
from tenuto._definitions.batching import LARGEST_BATCH
from tenuto._features.batched.contents import Request, pack_jobs
from tenuto._features.jobs.names import activity_of, batch_type
from tenuto._features.outbox.groups import Group, shared_by
from tenuto._features.outbox.recorder import record, recording_client
from tenuto._features.outbox.requests import checked_bytes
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
)
from tenuto._payloads.context.values import fixed_context
from tenuto._payloads.packing import PART_BYTES

_MS_TO_FINISH = 3000
"""After that, another relay finishes the batch."""
_DELETED_AT_ONCE = 1000


class Gathered(NamedTuple):
    batch: str | None = None
    """The id of a start that is ready to be sent."""
    left: int = 0
    """How many jobs are known to be left in the group."""
    due_in: float = 0
    """The seconds until those are due."""


class Gatherer:
    def __init__(self, connection: Connection, table: OutboxTable) -> None:
        self._connection, self._table = connection, table
        self._now = table.dialect.now_ms

    def due(self) -> list[str]:
        """The groups that have a batch to give, and the batches that were left unfinished."""
        sql = f"""SELECT workflow_id, state, count(*), min(due_ms) - {self._now} FROM tenuto_outbox
                  WHERE namespace = :namespace AND state IN ('{GATHERING}', '{GATHERED}')
                  GROUP BY workflow_id, state ORDER BY 4"""
        text = self._table.dialect.text
        return [
            text(id)
            for id, state, count, due in self._table.run(sql)
            if due <= 0 or (state == GATHERING and count >= Group.named(text(id)).size)
        ]

    def gather(self, id: str) -> Gathered:
        """Make a batch of a group's first jobs if that is due, or finish the batch with that id."""
        group, table = Group.named(id), self._table
        sql = f"""SELECT id, length(request), due_ms - {self._now}, state FROM tenuto_outbox
                  WHERE workflow_id = :of AND namespace = :namespace
                    AND state IN ('{GATHERING}', '{GATHERED}')
                  ORDER BY workflow_id, id LIMIT {group.size + 1}"""
        if not (rows := table.run(sql, of=id)):
            return Gathered()
        if any(state == GATHERED for *_, state in rows):
            return Gathered(self._finish(id))
        sizes = itertools.accumulate(size for _, size, *_ in rows)
        count = min(sum(each <= PART_BYTES for each in sizes), group.size)
        due_in = min(due for _, _, due, _ in rows) / 1000
        if count == len(rows) < group.size and due_in > 0:
            return Gathered(None, count, due_in)
        batch, free = (
            group.new_batch_id(),
            f"{id_in(row[0] for row in rows[:count])} AND state = '{GATHERING}'",
        )
        sql = f"""{table.update} workflow_id = :batch, state = '{GATHERED}',
                      lease = '{GATHERERS_LEASE}', due_ms = {self._now} + {_MS_TO_FINISH}
                  WHERE {table.unless_locked(free)}"""
        is_taken = table.run(sql, batch=batch)
        return Gathered(self._finish(batch) if is_taken else None, len(rows) - count)

    def _finish(self, batch: str) -> str | None:
        table, own = self._table, f"id = :id AND state = '{GATHERED}'"
        rows = table.rows_of(table.namespace, batch, LARGEST_BATCH, GATHERED)
        if not (start := next((row for row in rows if row.kind != BATCHED), None)):
            if not (jobs := self._whole(rows)):
                return None
            rows, start = [row for row, _ in jobs], jobs[0][0]
            try:
                request = run_blocking(self._start(batch, [data for _, data in jobs]))
            except Exception as error:  # As from a codec or a storage that is out of reach.
                table.put_off(rows, f"Its batch can't be made: {error}", _MS_TO_FINISH)
                return None
            sql = f"""{table.update} kind = 'start', format = 1, request = {table.dialect.blob},
                          checksum = :checksum WHERE {own} AND kind = '{BATCHED}'"""
            if not table.run(sql, id=start.id, **table.stored(request.SerializeToString())):
                return None  # Another relay is ahead.
        others = [row for row in rows if row is not start]
        for first in range(0, len(others), _DELETED_AT_ONCE):
            table.delete(others[first : first + _DELETED_AT_ONCE])
        sql = f"""{table.update} state = '{WAITING}', due_ms = 0, lease = '', reason = '',
                      created_ms = {self._now} WHERE {own}"""
        table.run(sql, id=start.id)
        return batch

    def _whole(self, rows: Sequence[Row]) -> list[tuple[Row, bytes]]:
        """Set aside the rows that can't be trusted, and return the others with their jobs."""
        jobs = []
        for row in rows:
            try:
                jobs.append((row, checked_bytes(row)))
            except ValueError as error:
                sql = f"""{self._table.update} state = '{FAILED}', reason = :why, lease = '',
                              workflow_id = :apart WHERE id = :id"""
                apart = Group.named(row.workflow_id).new_batch_id()  # Or it would hold them up.
                self._table.run(sql, id=row.id, why=str(error), apart=apart)
        return jobs

    async def _start(self, batch: str, jobs: Sequence[bytes]) -> Request:
        shared = shared_by(Request.FromString(jobs[0]))
        name = batch_type(str(activity_of(shared.workflow_type.name)))
        with fixed_context({}):
            _, [start] = await record(
                recording_client(self._connection).start_workflow(
                    name,
                    RawValue(pack_jobs(jobs)),
                    id=batch,
                    task_queue=shared.task_queue.name,
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    static_summary=counted(len(jobs), "job"),
                )
            )
        request: Request = start.request
        shared.ClearField("workflow_type")
        request.MergeFrom(shared)
        return request
