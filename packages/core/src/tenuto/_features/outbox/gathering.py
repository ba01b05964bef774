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
from tenuto._features.batched.contents import Request, pack_jobs
from tenuto._features.jobs.names import activity_of, batch_type
from tenuto._features.outbox.batch_rows import BatchRows
from tenuto._features.outbox.groups import Group, shared_by
from tenuto._features.outbox.recorder import record, recording_client
from tenuto._features.outbox.requests import checked_bytes
from tenuto._features.outbox.table import BATCHED, GATHERED, OutboxTable, Row
from tenuto._payloads.context.values import fixed_context
from tenuto._payloads.packing import PART_BYTES


class Gathered(NamedTuple):
    batch: str | None = None
    """The id of a start that is ready to be sent."""
    left: int = 0
    """How many jobs are known to be left in the group."""
    due_in: float = 0
    """The seconds until those are due."""


class Gatherer:
    def __init__(self, connection: Connection, table: OutboxTable) -> None:
        self._connection, self._rows = connection, BatchRows(table)

    def due(self) -> list[str]:
        return self._rows.due()

    def gather(self, id: str) -> Gathered:
        """Make a batch of a group's first jobs if that is due, or finish the batch with that id."""
        group = Group.named(id)
        if not (rows := self._rows.candidates(id, group.size + 1)):
            return Gathered()
        if any(row.state == GATHERED for row in rows):
            return Gathered(self._finish(id))
        sizes = itertools.accumulate(row.bytes for row in rows)
        count = min(sum(each <= PART_BYTES for each in sizes), group.size)
        due_in = min(row.ms_until_due for row in rows) / 1000
        if count == len(rows) < group.size and due_in > 0:
            return Gathered(None, count, due_in)
        batch = group.new_batch_id()
        is_taken = self._rows.give_to(batch, (row.id for row in rows[:count]))
        return Gathered(self._finish(batch) if is_taken else None, len(rows) - count)

    def _finish(self, batch: str) -> str | None:
        rows = self._rows.of(batch)
        if not (start := next((row for row in rows if row.kind != BATCHED), None)):
            if not (jobs := self._whole(rows)):
                return None
            rows, start = [row for row, _ in jobs], jobs[0][0]
            try:
                request = run_blocking(self._start(batch, [data for _, data in jobs]))
            except Exception as error:  # As from a codec or a storage that is out of reach.
                self._rows.put_off(rows, f"Its batch can't be made: {error}")
                return None
            if not self._rows.turn_into_start(start, request.SerializeToString()):
                return None
        self._rows.delete([row for row in rows if row is not start])
        self._rows.let_go(start)
        return batch

    def _whole(self, rows: Sequence[Row]) -> list[tuple[Row, bytes]]:
        """Set aside the rows that can't be trusted, and return the others with their jobs."""
        jobs = []
        for row in rows:
            try:
                jobs.append((row, checked_bytes(row)))
            except ValueError as error:
                self._rows.set_aside(row, str(error))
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
