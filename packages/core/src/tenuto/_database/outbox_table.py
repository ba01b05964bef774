"""The outbox's rows. Every change is one statement, so no transaction spans a network call."""

import time
import uuid
import zlib
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from tenuto._database.stores import Execute, Rows

FORMAT = 1
LEASE_SECONDS = 30

WAITING = "waiting"
FAILED = "failed"
"""It holds up the later requests for its workflow id."""
MISSED = "missed"
"""A signal or cancellation whose workflow has closed. It has failed, but holds up nothing."""

_IS_FIRST_IN_LINE = f"""
    state = '{WAITING}' AND due_ms <= :now AND namespace = :namespace AND id = (
        SELECT min(line.id) FROM tenuto_outbox line
        WHERE line.workflow_id = tenuto_outbox.workflow_id
          AND line.namespace = :namespace AND line.state <> '{MISSED}'
    )"""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Row(NamedTuple):
    id: int
    format: int
    workflow_id: str
    kind: str
    request: bytes
    checksum: int
    run_id: str
    """The run that it is pinned to, if any."""
    attempts: int
    created_ms: int
    lease: str


class Entry(NamedTuple):
    """A row for people."""

    id: int
    state: str
    kind: str
    workflow_id: str
    attempts: int
    created_ms: int
    reason: str


class Counts(NamedTuple):
    waiting: int
    failed: int
    oldest_waiting_seconds: float


class OutboxTable:
    def __init__(self, execute: Execute, dialect: str, namespace: str) -> None:
        self._execute = execute
        self._namespace = namespace
        self._skip_locked = "FOR UPDATE SKIP LOCKED" if dialect == "postgresql" else ""

    def add(self, kind: str, workflow_id: str, request: bytes) -> None:
        self._run(
            f"""INSERT INTO tenuto_outbox (format, namespace, workflow_id, kind, request, checksum,
                    state, run_id, attempts, due_ms, lease, reason, created_ms)
                VALUES ({FORMAT}, :namespace, :workflow_id, :kind, :request, :checksum,
                    '{WAITING}', '', 0, 0, '', '', :now)""",
            workflow_id=workflow_id,
            kind=kind,
            request=request,
            checksum=zlib.crc32(request),
        )

    def due_after(self, row_id: int, limit: int) -> list[tuple[int, str]]:
        """The next rows that could be sent, with their workflow ids. It takes no lock."""
        sql = f"""SELECT id, workflow_id FROM tenuto_outbox
                  WHERE id > :after AND {_IS_FIRST_IN_LINE} ORDER BY id LIMIT :limit"""
        return [(row[0], row[1]) for row in self._run(sql, after=row_id, limit=limit)]

    def claim(self, workflow_ids: Collection[str]) -> list[Row]:
        """Lease the first row of each id, if it is due. A dead relay's lease just runs out."""
        names = {f"id{index}": value for index, value in enumerate(workflow_ids)}
        rows = self._run(
            f"""UPDATE tenuto_outbox SET lease = :lease, due_ms = :until, attempts = attempts + 1
                WHERE id IN (
                    SELECT id FROM tenuto_outbox
                    WHERE state = '{WAITING}' AND due_ms <= :now AND id IN (
                        SELECT (
                            SELECT min(line.id) FROM tenuto_outbox line
                            WHERE line.workflow_id = wanted.column1
                              AND line.namespace = :namespace AND line.state <> '{MISSED}'
                        ) FROM (VALUES {", ".join(f"(:{name})" for name in names)}) wanted
                    ) {self._skip_locked}
                ) RETURNING {", ".join(Row._fields)}""",
            lease=uuid.uuid4().hex,
            until=now_ms() + LEASE_SECONDS * 1000,
            **names,
        )
        return [Row(*row) for row in rows]

    def pin(self, row: Row, run_id: str) -> bool:
        """False if the lease has been lost, and with it the right to send."""
        sql = (
            "UPDATE tenuto_outbox SET run_id = :run WHERE id = :id AND lease = :lease RETURNING id"
        )
        return bool(self._run(sql, run=run_id, id=row.id, lease=row.lease))

    def release(self, row: Row, state: str, reason: str, delay: float = 0) -> None:
        self._run(
            """UPDATE tenuto_outbox SET state = :state, reason = :reason, due_ms = :due, lease = ''
               WHERE id = :id AND lease = :lease""",
            state=state,
            reason=reason.replace("\0", ""),
            due=now_ms() + int(delay * 1000),
            id=row.id,
            lease=row.lease,
        )

    def delete(self, rows: Iterable[Row]) -> None:
        if ids := ", ".join(str(int(row.id)) for row in rows):
            self._run(f"DELETE FROM tenuto_outbox WHERE id IN ({ids})")

    def counts(self) -> Counts:
        sql = """SELECT state, count(*), min(created_ms) FROM tenuto_outbox
                 WHERE namespace = :namespace GROUP BY state"""
        states = {state: (count, oldest) for state, count, oldest in self._run(sql)}
        waiting, oldest = states.pop(WAITING, (0, now_ms()))
        return Counts(waiting, sum(n for n, _ in states.values()), max(now_ms() - oldest, 0) / 1000)

    def other_namespaces(self) -> list[str]:
        sql = "SELECT DISTINCT namespace FROM tenuto_outbox WHERE namespace <> :namespace"
        return [name for (name,) in self._run(sql)]

    def entries(self, *, failed: bool, limit: int) -> list[Entry]:
        sql = f"""SELECT {", ".join(Entry._fields)} FROM tenuto_outbox
                  WHERE namespace = :namespace AND state {"<>" if failed else "="} '{WAITING}'
                  ORDER BY id LIMIT :limit"""
        return [Entry(*row) for row in self._run(sql, limit=limit)]

    def retry(self, row_id: int | None) -> int:
        """Failed rows wait again, and a row that is backing off is due now."""
        which = f"state <> '{WAITING}'" if row_id is None else "id = :id AND lease = ''"
        sql = f"""UPDATE tenuto_outbox SET state = '{WAITING}', due_ms = 0
                  WHERE namespace = :namespace AND {which} RETURNING id"""
        return len(self._run(sql, id=row_id))

    def discard(self, row_id: int) -> bool:
        sql = """DELETE FROM tenuto_outbox WHERE namespace = :namespace AND id = :id
                 AND (lease = '' OR due_ms <= :now) RETURNING id"""
        return bool(self._run(sql, id=row_id))

    def _run(self, sql: str, **parameters: Any) -> Rows:
        return self._execute(sql, {"namespace": self._namespace, "now": now_ms(), **parameters})
