"""`--without FIX` takes a safeguard out of the app, to show that the checker sees it."""

import time
from importlib import import_module


def _module(name):
    return import_module(f"tenuto.{name}")  # Late, since a release may not have it.


def _pinned_signal():
    _module("_features.outbox.delivery").replaces_a_run = lambda _: True


def _earlier_runs():
    async def never(*_):
        return None

    _module("_client.earlier_runs").Search.run_with_it = never


def _local_keys():
    note = _module("_features.transactions.call_notes").CallNote
    note.read = classmethod(lambda cls, _: cls())


def _late_commit():
    async def agree(*_):
        pass

    transactional = _module("_features.transactions.attempts")
    transactional.confirm_wanted, transactional.pass_the_fence = agree, lambda *_: None


def _database_clock():
    table = _module("_features.outbox.table").OutboxTable
    run = table._run

    def by_this_clock(self, sql, **parameters):
        return run(
            self, sql.replace(self._dialect.now_ms, str(int(time.time() * 1000))), **parameters
        )

    table._run = by_this_clock


def _exact_ids():
    table = _module("_features.outbox.table")
    line = table._line
    table._line = lambda id, *rest: line(f"lower({id})", *rest).replace(
        "line.workflow_id", "lower(line.workflow_id)"
    )


FIXES = {
    "pinned-signal": _pinned_signal,
    "earlier-runs": _earlier_runs,
    "local-keys": _local_keys,
    "late-commit": _late_commit,
    "database-clock": _database_clock,
    "exact-ids": _exact_ids,
}
