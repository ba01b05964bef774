"""Filling an outbox quickly, for tests and benchmarks."""

_KEPT = """format, namespace, kind, request, checksum, run_id, attempts, due_ms, lease, reason,
    created_ms"""


def multiply(sql, count, *, state, on_one_id):
    """Add that many copies of the first row. Those on ids of their own find no workflow."""
    [(first, id)] = sql("SELECT id, workflow_id FROM tenuto_outbox ORDER BY id LIMIT 1")
    id = id if isinstance(id, str) else bytes(id).decode()
    for start in range(0, count, 400):
        numbers = range(start, min(start + 400, count))
        ids = " UNION ALL ".join(
            f"SELECT '{id if on_one_id else f'{id}-{state}-{each}'}' AS name" for each in numbers
        )
        sql(
            f"""INSERT INTO tenuto_outbox (workflow_id, state, {_KEPT})
                SELECT ids.name, '{state}', {_KEPT} FROM tenuto_outbox, ({ids}) ids
                WHERE id = {first}"""
        )
