"""`--without FIX` takes a safeguard out of the app, to show that the checker sees it."""

import time
from importlib import import_module


def _module(name):
    return import_module(f"tenuto.{name}")  # Late, since a release may not have it.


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
    run = table.run

    def by_this_clock(self, sql, **parameters):
        return run(
            self, sql.replace(self.dialect.now_ms, str(int(time.time() * 1000))), **parameters
        )

    table.run = by_this_clock


def _exact_ids():
    table = _module("_features.outbox.table")
    line = table._line
    table._line = lambda id, *rest: line(f"lower({id})", *rest).replace(
        "line.workflow_id", "lower(line.workflow_id)"
    )


def _answering(value):
    async def answer(*_):
        return value

    return answer


def _own_job():
    async def latest_run(self, sdk):
        run = await unless_gone(sdk.get_workflow_handle(self.start.workflow_id).describe())
        return run and run.run_id

    unless_gone = _module("_app.rpc_errors").unless_gone
    _module("_features.outbox.receipts").Unsent._run_id = latest_run


def _dead_caller():
    _module("_features.jobs.ids").is_abandoned = _answering(False)


def _discarded_tasks():
    _module("_features.events.log").was_accepted = _answering(True)


def _lingering():
    _module("_features.limits.lingering")._may_still_run = _answering(False)


def _pacing():
    _module("_features.limits.rate_queues")._has_partitions = _answering(False)


def _going_on():
    running = _module("_features.batched.running")
    running._JobsBatch._send = _answering(running.GOES_ON)


FIXES = {
    "going-on": _going_on,
    "own-job": _own_job,
    "dead-caller": _dead_caller,
    "discarded-tasks": _discarded_tasks,
    "lingering": _lingering,
    "pacing": _pacing,
    "earlier-runs": _earlier_runs,
    "local-keys": _local_keys,
    "late-commit": _late_commit,
    "database-clock": _database_clock,
    "exact-ids": _exact_ids,
}
