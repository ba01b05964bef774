"""Transactional activities' results, the fences against their late commits, and signals' keys."""

from typing import NamedTuple

from temporalio import activity
from temporalio.api.common.v1 import Payload

from tenuto._base.errors import TenutoError
from tenuto._database.dialects import Dialect, Execute

FORMAT = 1
_PAGE = 50


class Stored(NamedTuple):
    payload: Payload
    call: str
    """The `call` that the row's writer passed to `claim`."""


class Run(NamedTuple):
    run_id: str
    workflow_id: str
    """The workflow's id, or "" for a standalone activity."""
    activity_id: str


class ResultTable:
    def __init__(self, execute: Execute, dialect: Dialect) -> None:
        self._execute = execute
        self._dialect = dialect

    def take(self, key: str, info: activity.Info, call: str) -> bool:
        """Insert the key's row, or return False if it exists. Waits for a concurrent insert."""
        run_id = str(info.workflow_run_id or info.activity_run_id)
        return self._insert(key, info.namespace, info.workflow_id or "", call, run_id)

    def remember(self, key: str, namespace: str, workflow_id: str, note: str) -> bool:
        """Store a request's key, and return whether it is new. Pruning by run skips such rows."""
        return self._insert(key, namespace, workflow_id, note, "")

    def remembered(self, key: str) -> str | None:
        """The note that was stored with a request's key."""
        sql = f"SELECT activity_id FROM tenuto_result WHERE id = :key {self._dialect.latest}"
        return next(
            (self._dialect.text(note) for (note,) in self._execute(sql, {"key": key})), None
        )

    def forget_keys(self, before_seconds: float) -> bool:
        """Delete a page of signals' keys. Returns whether there may be more."""
        sql = "SELECT id FROM tenuto_result WHERE run_id = '' AND created_ms <= :before LIMIT 500"
        keys = [key for (key,) in self._execute(sql, {"before": int(before_seconds * 1000)})]
        if keys:
            self._dialect.delete(self._execute, "tenuto_result", keys)
        return bool(keys)

    def _insert(self, key: str, namespace: str, workflow_id: str, call: str, run_id: str) -> bool:
        sql = self._dialect.insert_if_absent(
            f"""tenuto_result (id, format, namespace, workflow_id, activity_id, run_id, created_ms)
                VALUES (:key, {FORMAT}, :namespace, :workflow_id, :call, :run_id,
                    {self._dialect.now_ms})"""
        )
        ids = {"namespace": namespace, "workflow_id": workflow_id, "run_id": run_id}
        return bool(self._execute(sql, {"key": key, "call": call, **ids}))

    def claim(self, key: str, info: activity.Info, call: str) -> Stored | None:
        """Take the key, or return what its holder stored."""
        if self.take(key, info, call):
            return None
        sql = f"""SELECT format, payload, activity_id FROM tenuto_result
                  WHERE id = :key {self._dialect.latest}"""
        [(version, payload, holder)] = self._execute(sql, {"key": key})
        if version != FORMAT or payload is None:
            raise TenutoError(
                f"The stored result {key} is incomplete, or of a later format: {version}."
            )
        return Stored(Payload.FromString(bytes(payload)), self._dialect.text(holder))

    def store(self, key: str, payload: Payload) -> None:
        sql = f"""UPDATE tenuto_result {self._dialect.by_id} SET payload = {self._dialect.blob}
                  WHERE id = :key AND payload IS NULL"""
        blob = self._dialect.to_blob(payload.SerializeToString())
        if not self._execute(sql, {"key": key, "blob": blob}):
            raise TenutoError(
                "A transactional activity rolled back its transaction, and then returned."
            )

    def now_seconds(self) -> float:
        [(now,)] = self._execute(f"SELECT {self._dialect.now_ms}", {})
        return int(now) / 1000

    def runs_before(self, namespace: str, seconds: float, *, after: str) -> list[Run]:
        """A page of the runs that have a row from before that time."""
        sql = f"""SELECT run_id, min(workflow_id), min(activity_id) FROM tenuto_result
                  WHERE run_id > :after AND namespace = :namespace AND created_ms <= :before
                  GROUP BY run_id ORDER BY run_id LIMIT {_PAGE}"""
        values = {"after": after, "namespace": namespace, "before": int(seconds * 1000)}
        return [
            Run(run_id, *map(self._dialect.text, ids))
            for run_id, *ids in self._execute(sql, values)
        ]

    def results_of(self, namespace: str, run_id: str) -> list[Payload]:
        sql = """SELECT payload FROM tenuto_result
                 WHERE run_id = :run AND namespace = :namespace AND payload IS NOT NULL"""
        rows = self._execute(sql, {"run": run_id, "namespace": namespace})
        return [Payload.FromString(bytes(payload)) for (payload,) in rows]

    def delete_run(self, namespace: str, run_id: str) -> None:
        # Delete by key, since MySQL's range locks would wait for the attempts that are running.
        sql = f"""SELECT id FROM tenuto_result
                  WHERE run_id = :run AND namespace = :namespace LIMIT {_PAGE}"""
        while rows := self._execute(sql, {"run": run_id, "namespace": namespace}):
            self._dialect.delete(self._execute, "tenuto_result", [key for (key,) in rows])

    def delete_keys_of(self, namespace: str, workflow_id: str) -> None:
        """Delete the rows that `remember` has stored for that id."""
        sql = f"""SELECT id FROM tenuto_result WHERE run_id = '' AND workflow_id = :id
                  AND namespace = :namespace LIMIT {_PAGE}"""
        while rows := self._execute(sql, {"id": workflow_id, "namespace": namespace}):
            self._dialect.delete(self._execute, "tenuto_result", [key for (key,) in rows])
