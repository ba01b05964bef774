"""What every soak app does, whichever framework and ORM run it."""

import json
import os
import sys
import time

import time_machine

from scripts.soak import sabotage
from scripts.soak.flows import PATIENTLY, Account, Echo
from scripts.soak.plan import Request

CONFIG = json.loads(os.environ["SOAK"])
TRANSACTIONAL = PATIENTLY | {"transactional": True}

if CONFIG["skew"]:
    time_machine.travel(time.time() + CONFIG["skew"]).start()
if CONFIG["without"]:
    sabotage.FIXES[CONFIG["without"]]()


def post(number):
    return getattr(sys.modules[CONFIG["module"]], ("post", "post_async")[number % 2])


def settings(module):
    CONFIG["module"] = module
    return {
        "modules": ["scripts.soak.flows", module, *["scripts.soak.jobs"] * CONFIG["has_jobs"]],
        "rpc_timeout": 5,
        "encryption_keys": CONFIG["keys"],
        "worker_options": {"max_cached_workflows": CONFIG["cache"]},
    }


def parse(body):
    transaction = json.loads(body)
    return [Request(**each) for each in transaction["requests"]], transaction["commits"]


def begin(requests):
    """A transaction that is sent again after its commit breaks this table's key."""
    return f"INSERT INTO transactions VALUES ({requests[0].number})"


def remember(number):
    return f"INSERT INTO requests VALUES ({number})"


def entry(number, label):
    return f"INSERT INTO ledger VALUES ({number}, '{label}')"


def undo(number):
    """It notes whether its step had taken effect by then."""
    return f"""INSERT INTO ledger
               SELECT {number}, CASE count(*) WHEN 0 THEN 'undo of nothing' ELSE 'undo' END
               FROM (SELECT 1 FROM ledger WHERE number = {number} AND label = 'overrun') step"""


def overrun_turns(number):
    """A tenth of a second each, to end on either side of the step's timeout."""
    return range(8 + number % 23)


def call(outbox, request):
    number, id = request.number, request.id
    if request.kind == "job" and number % 8 > 3 and hasattr(post(number), "batched"):
        return outbox.enqueue(post(number).batched(size=4, wait=1), number, "job")
    if request.kind == "job" and number % 4 > 1 and hasattr(outbox, "enqueue"):
        return outbox.enqueue(post(number).with_options(id=id_of_job(number)), number, "job")
    if request.kind == "job":
        return outbox.start_activity(
            ("post", "post_async")[number % 2], number, "job", id=id_of_job(number)
        )
    if request.kind == "signal":
        terms = {"dedupe_key": request.key, "wait_for_start": 3600} if request.key else {}
        return outbox.get_workflow_handle(id).signal(Account.note, number, request.work, **terms)
    if request.kind == "cancel":
        return outbox.get_workflow_handle(id).cancel(reason=str(number))
    signal = {"start_signal": "note", "start_signal_args": [number, request.work]}
    return outbox.start_workflow(
        Account.run, number, id=id, task_timeout=5, **({} if request.kind == "start" else signal)
    )


def id_of_job(number):
    return f"job{number}"


def forward(outbox, number):
    return outbox.start_workflow(Echo.run, number, id=f"echo{number}")
