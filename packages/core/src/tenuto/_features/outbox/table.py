"""The outbox's rows. Every change is one statement, so no transaction spans a network call."""

import uuid
import zlib
from collections.abc import Collection, Iterable
from typing import NamedTuple

from tenuto._base.timings import LEASE_SECONDS
from tenuto._database.dialects import Dialect, Execute, Rows
from tenuto._features.transactions.table import ResultTable

FORMAT = 3
STANDALONE = "job"
"""The kind of a row that starts a standalone activity. Tables hold this name."""
_KINDS_OF_FORMAT_1 = ("start", "signal-with-start", "signal", "cancel", STANDALONE)
EARLY_SIGNAL = "early-signal"
"""The kind of a signal that may wait for its workflow's start."""
BATCHED = "batched"
"""The kind of a job's start that is to go in a batch."""

WAITING = "waiting"
FAILED = "failed"
"""The state of a row that holds up the later requests for its workflow id."""
MISSED = "missed"
"""The state of a row that found no workflow, or its activity's id taken. It holds up nothing."""
GATHERING, GATHERED = "gathering", "gathered"
"""The states of a batched job before and after it has a batch. Earlier relays pass them by."""
GATHERERS_LEASE = "batch"

_ON_THEIR_WAY = f"('{WAITING}', '{GATHERING}', '{GATHERED}')"
_FIRST_STATE = f"CASE kind WHEN '{BATCHED}' THEN '{GATHERING}' ELSE '{WAITING}' END"
_LONGEST_REASON = 2000
_LONGEST_LINE = 10_000
# No request depends on a standalone activity, so one that has failed is out of the line too.
_IN_LINE = f"""line.namespace = :namespace
    AND (line.state = '{WAITING}' OR line.state = '{FAILED}' AND line.kind <> '{STANDALONE}')"""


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
    due_ms: int

    @property
    def age_ms(self) -> int:
        """The row's age when it was leased, by the database's clock."""
        return self.due_ms - LEASE_SECONDS * 1000 - self.created_ms


class Due(NamedTuple):
    id: int
    workflow_id: str
    has_been_tried: bool


class Entry(NamedTuple):
    """A row for people."""

    id: int
    state: str
    kind: str
    workflow_id: str
    attempts: int
    created_ms: int
    reason: str
    namespace: str


class Counts(NamedTuple):
    waiting: int
    """The waiting rows of any namespace, since one that no relay serves must set off alerts too."""
    failed: int
    oldest_waiting_seconds: float
    in_other_namespaces: int


class OutboxTable:
    def __init__(self, execute: Execute, dialect: Dialect, namespace: str) -> None:
        self.namespace = namespace
        self.results = ResultTable(execute, dialect)
        self._execute = execute
        self.dialect = dialect
        self.update = f"UPDATE tenuto_outbox {dialect.by_id} SET"
        self._is_due = f"(state = '{WAITING}' AND due_ms <= {dialect.now_ms})"
        self._is_free = f"(lease = '' OR due_ms <= {dialect.now_ms})"

    def add(self, kind: str, workflow_id: str, request: bytes, wait_ms: int = 0) -> None:
        state, due = (
            (GATHERING, f"{self.dialect.now_ms} + :wait") if kind == BATCHED else (WAITING, 0)
        )
        self.run(
            f"""INSERT INTO tenuto_outbox (format, namespace, workflow_id, kind, request, checksum,
                    state, run_id, attempts, due_ms, lease, reason, created_ms)
                VALUES (:format, :namespace, :workflow_id, :kind, {self.dialect.blob}, :checksum,
                    '{state}', '', 0, {due}, '', '', {self.dialect.now_ms})""",
            workflow_id=workflow_id,
            kind=kind,
            wait=wait_ms,
            format=1 if kind in _KINDS_OF_FORMAT_1 else FORMAT if kind == BATCHED else 2,
            **self.stored(request),
        )

    def due_lines(self) -> list[Due]:
        """The ids whose first row could be sent, oldest first. It reads each row once."""
        sql = f"""SELECT min(id), workflow_id, max(attempts) FROM tenuto_outbox line
                  WHERE {_IN_LINE} GROUP BY workflow_id
                  HAVING min(id) = min(CASE WHEN {self._is_due} THEN id END) ORDER BY 1"""
        return self._due(sql)

    def added_after(self, row_id: int) -> list[Due]:
        sql = f"""SELECT id, workflow_id, attempts FROM tenuto_outbox {self.dialect.by_id}
                  WHERE id > :after AND {self._is_due} AND namespace = :namespace ORDER BY id"""
        return self._due(sql, after=row_id)

    def last_id(self) -> int:
        return self.run("SELECT max(id) FROM tenuto_outbox")[0][0] or 0

    def firsts(self, workflow_ids: Collection[str], *, passing: bool) -> list[int]:
        """The first row of each id that has one. With `passing`, it is no early signal."""
        names = {f"id{index}": value for index, value in enumerate(workflow_ids)}
        lines = (f"({_line(f':{name}', passing, 1)})" for name in names)
        return [*filter(None, self.run(f"SELECT {', '.join(lines)}", **names)[0] if names else ())]

    def line(self, workflow_id: str, *, passing: bool) -> list[int]:
        """The first rows of one id, in their order."""
        return [id for (id,) in self.run(_line(":of", passing, _LONGEST_LINE), of=workflow_id)]

    def claim(self, row_ids: Collection[int]) -> list[Row]:
        """Lease those rows, if they are due. A dead relay's lease just runs out.

        An early signal need not be due, since its workflow may have been started just now.
        """
        if not row_ids:
            return []
        dialect, lease, named = self.dialect, uuid.uuid4().hex, id_in(row_ids)
        is_early = f"kind = '{EARLY_SIGNAL}' AND state = '{WAITING}' AND lease = ''"
        due = self.unless_locked(f"{named} AND ({self._is_due} OR {is_early})")
        update = f"""{self.update} lease = :lease, attempts = attempts + 1, state = '{WAITING}',
                     due_ms = {dialect.now_ms} + {LEASE_SECONDS * 1000} WHERE {due}"""
        if dialect.has_returning:
            return self._rows(f"{update} RETURNING {_COLUMNS}", lease=lease)
        leased = f"SELECT {_COLUMNS} FROM tenuto_outbox WHERE {named} AND lease = :lease"
        return self._rows(leased, lease=lease) if self.run(update, lease=lease) else []

    def unless_locked(self, condition: str) -> str:
        """The condition of a change that passes by the rows which another is changing."""
        skip = self.dialect.skip_locked
        return (
            f"id IN (SELECT id FROM tenuto_outbox WHERE {condition} {skip})" if skip else condition
        )

    def start_saved_ms(self, workflow_id: str) -> int:
        """When the first waiting start for that id was saved, or else now."""
        sql = f"""SELECT coalesce(min(created_ms), {self.dialect.now_ms}) FROM tenuto_outbox
                  WHERE namespace = :namespace AND workflow_id = :workflow_id
                    AND state = '{WAITING}' AND kind IN ('start', 'signal-with-start')"""
        return int(self.run(sql, workflow_id=workflow_id)[0][0])

    def count_early_signals(self) -> int:
        sql = f"""SELECT count(*) FROM tenuto_outbox
                  WHERE namespace = :namespace AND state = '{WAITING}'
                    AND kind = '{EARLY_SIGNAL}'"""
        return int(self.run(sql)[0][0])

    def pin(self, row: Row, run_id: str) -> bool:
        """False if the lease has been lost, and with it the right to send."""
        sql = f"{self.update} run_id = :run WHERE id = :id AND lease = :lease"
        return bool(self.run(sql, run=run_id, id=row.id, lease=row.lease))

    def release(self, row: Row, state: str, reason: str, delay: float = 0) -> None:
        self.run(
            f"""{self.update} state = :state, reason = :reason, lease = '',
                    due_ms = {self.dialect.now_ms} + :delay
                WHERE id = :id AND lease = :lease""",
            state=state,
            reason=storable(reason),
            delay=int(delay * 1000),
            id=row.id,
            lease=row.lease,
        )

    def delete(self, rows: Collection[Row]) -> None:
        if rows:
            self.dialect.delete(self._execute, "tenuto_outbox", [row.id for row in rows])

    def counts(self) -> Counts:
        """It is no trouble that an early signal waits, or a batched job until it is due."""
        now = self.dialect.now_ms
        sql = f"""SELECT namespace, state, count(*),
                      max(CASE WHEN kind = '{EARLY_SIGNAL}' THEN 0
                               WHEN state = '{GATHERING}' AND due_ms > 0 THEN {now} - due_ms
                               ELSE {now} - created_ms END)
                  FROM tenuto_outbox GROUP BY namespace, state"""
        waiting = failed = oldest = elsewhere = 0
        for namespace, state, count, age in self.run(sql):
            is_ours = self.dialect.text(namespace) == self.namespace
            elsewhere += 0 if is_ours else count
            if state not in (FAILED, MISSED):
                waiting, oldest = waiting + count, max(oldest, int(age))
            elif is_ours:
                failed += count
        return Counts(waiting, failed, oldest / 1000, elsewhere)

    def other_namespaces(self) -> list[str]:
        sql = "SELECT DISTINCT namespace FROM tenuto_outbox WHERE namespace <> :namespace"
        return [self.dialect.text(name) for (name,) in self.run(sql)]

    def failures(self, limit: int) -> list[Entry]:
        return self._entries(f"namespace = :namespace AND state NOT IN {_ON_THEIR_WAY}", limit)

    def waiting(self, limit: int) -> list[Entry]:
        return self._entries(f"namespace = :namespace AND state IN {_ON_THEIR_WAY}", limit)

    def in_other_namespaces(self, limit: int) -> list[Entry]:
        return self._entries("namespace <> :namespace", limit)

    def entries_of(self, workflow_id: str, limit: int) -> list[Entry]:
        return self._entries("workflow_id = :workflow_id", limit, workflow_id=workflow_id)

    def entry(self, row_id: int) -> Entry | None:
        return next(iter(self._entries(id_in([row_id]), 1)), None)

    def retry(self, row_ids: Collection[int]) -> int:
        """Failed rows wait again, and a row that is backing off is due now."""
        sql = f"""{self.update} state = {_FIRST_STATE}, due_ms = 0
                  WHERE {id_in(row_ids)} AND lease = ''"""
        return len(self.run(sql))

    def discard(self, row_id: int) -> bool:
        sql = f"DELETE FROM tenuto_outbox WHERE id = :id AND {self._is_free}"
        return bool(self.run(sql, id=row_id))

    def rows_of(
        self, namespace: str, workflow_id: str | None, limit: int, state: str = ""
    ) -> list[Row]:
        """The first rows of a namespace, or of one id there."""
        of_the_id = "" if workflow_id is None else "AND workflow_id = :workflow_id"
        of_the_id += f" AND state = '{state}'" if state else ""
        sql = f"""SELECT {_COLUMNS} FROM tenuto_outbox WHERE namespace = :other {of_the_id}
                  ORDER BY id LIMIT :limit"""
        return self._rows(sql, other=namespace, workflow_id=workflow_id, limit=limit)

    def jobs_left_by(self, row: Row, namespace: str, limit: int) -> list[Row]:
        """The rows of jobs that this start of a batch holds, which its relay has yet to delete."""
        if row.lease != GATHERERS_LEASE or row.kind == BATCHED:
            return []
        gathered = self.rows_of(namespace, row.workflow_id, limit, GATHERED)
        return [each for each in gathered if each.kind == BATCHED]

    def adopt(self, row: Row, request: bytes) -> bool:
        """Move a row to this namespace. False if a relay has had it since it was read."""
        sql = f"""{self.update} namespace = :namespace,
                      request = {self.dialect.blob}, checksum = :checksum,
                      state = {_FIRST_STATE}, run_id = '', lease = '', reason = '', due_ms = 0
                  WHERE id = :id AND attempts = :attempts AND kind = :kind AND {self._is_free}"""
        as_read = {"id": row.id, "attempts": row.attempts, "kind": row.kind}
        return bool(self.run(sql, **as_read, **self.stored(request)))

    def _due(self, sql: str, **parameters: object) -> list[Due]:
        rows = self.run(sql, **parameters)
        return [Due(id, self.dialect.text(name), bool(tries)) for id, name, tries in rows]

    def stored(self, request: bytes) -> dict[str, object]:
        return {"blob": self.dialect.to_blob(request), "checksum": zlib.crc32(request)}

    def _entries(self, condition: str, limit: int, **parameters: object) -> list[Entry]:
        sql = f"""SELECT {", ".join(Entry._fields)} FROM tenuto_outbox
                  WHERE {condition} ORDER BY id LIMIT :limit"""
        text = self.dialect.text
        return [
            each._replace(
                state=each.state if each.state in (FAILED, MISSED) else WAITING,
                workflow_id=text(each.workflow_id),
                reason=text(each.reason),
                namespace=text(each.namespace),
            )
            for each in map(Entry._make, self.run(sql, limit=limit, **parameters))
        ]

    def _rows(self, sql: str, **parameters: object) -> list[Row]:
        rows = map(Row._make, self.run(sql, **parameters))
        return [row._replace(workflow_id=self.dialect.text(row.workflow_id)) for row in rows]

    def run(self, sql: str, **parameters: object) -> Rows:
        return self._execute(sql, {"namespace": self.namespace, **parameters})


_COLUMNS = ", ".join(Row._fields)


def _line(workflow_id: str, passing: bool, limit: int) -> str:
    not_early = f"AND line.kind <> '{EARLY_SIGNAL}'" if passing else ""
    return f"""SELECT line.id FROM tenuto_outbox line
               WHERE line.workflow_id = {workflow_id} AND {_IN_LINE} {not_early}
               ORDER BY line.workflow_id, line.id LIMIT {limit}"""


def id_in(row_ids: Iterable[int]) -> str:
    return f"id IN ({', '.join(str(int(id)) for id in row_ids)})"


def storable(reason: str) -> str:
    return reason.replace("\0", "")[:_LONGEST_REASON]
