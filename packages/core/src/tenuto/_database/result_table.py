"""The stored results of transactional activities."""

from typing import NamedTuple

from temporalio import activity
from temporalio.api.common.v1 import Payload

from tenuto._database.outbox_table import now_ms
from tenuto._database.stores import Execute
from tenuto._errors import TenutoError

FORMAT = 1


def claim(execute: Execute, key: str, info: activity.Info) -> Payload | None:
    """Take the key, or return what its holder stored. It waits for an attempt that is running."""
    taken = execute(
        f"""INSERT INTO tenuto_result
                (id, format, namespace, workflow_id, activity_id, run_id, created_ms)
            VALUES (:key, {FORMAT}, :namespace, :workflow_id, :activity_id, :run_id, :now)
            ON CONFLICT (id) DO NOTHING RETURNING id""",
        {
            "key": key,
            "namespace": info.namespace,
            "workflow_id": info.workflow_id or "",
            "activity_id": info.activity_id,
            "run_id": info.workflow_run_id or info.activity_run_id,
            "now": now_ms(),
        },
    )
    if taken:
        return None
    [(version, stored)] = execute(
        "SELECT format, payload FROM tenuto_result WHERE id = :key", {"key": key}
    )
    if version != FORMAT or stored is None:
        raise TenutoError(
            f"The stored result {key} is incomplete, or of a later format: {version}."
        )
    return Payload.FromString(bytes(stored))


def store(execute: Execute, key: str, payload: Payload) -> None:
    sql = """UPDATE tenuto_result SET payload = :payload
             WHERE id = :key AND payload IS NULL RETURNING id"""
    if not execute(sql, {"key": key, "payload": payload.SerializeToString()}):
        raise TenutoError(
            "A transactional activity rolled back its transaction, and then returned."
        )


class Run(NamedTuple):
    run_id: str
    workflow_id: str
    """Empty for a single job."""
    activity_id: str


def runs_older_than(execute: Execute, namespace: str, seconds: float, *, after: str) -> list[Run]:
    sql = """SELECT run_id, min(workflow_id), min(activity_id) FROM tenuto_result
             WHERE run_id > :after AND namespace = :namespace AND created_ms <= :before
             GROUP BY run_id ORDER BY run_id LIMIT 50"""
    before = now_ms() - int(seconds * 1000)
    rows = execute(sql, {"after": after, "namespace": namespace, "before": before})
    return [Run(*row) for row in rows]


def delete_run(execute: Execute, namespace: str, run_id: str) -> None:
    sql = "DELETE FROM tenuto_result WHERE run_id = :run AND namespace = :namespace"
    execute(sql, {"run": run_id, "namespace": namespace})
