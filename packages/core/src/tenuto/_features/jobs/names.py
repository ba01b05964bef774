"""What a job's caller and its workflow agree on. Histories hold these names."""

import json
from collections.abc import Iterable

from temporalio.api.common.v1 import Payload

AGAIN = "tenuto.job.again.v1"
MORE_ITEMS = "tenuto.job.items.v1"
LOST_WORKER = "tenuto.job.lost.v1"
RESULTS = "tenuto.job.results.v1"
ENDING = "tenuto.job.ending.v1"
LAST_ATTEMPT = "tenuto.job.last_attempt.v1"
ENDED = "tenuto.job.ended.v1"
TERMS = "tenuto.job.terms.v1"
KEEP = "tenuto.job.keep.v1"
KEPT = "tenuto.job.failed.v1"
"""The type of the run that keeps a failed job. No worker ever runs it."""
KEPT_MEMO = "tenuto-failed-v1"
EXPIRED = "tenuto.Expired"
"""The type of an expired job's failure."""
TOOK = "tenuto-took-v1"
"""The metadata key under which an attempt's result tells its job of its number and seconds."""
ALIAS = "tenuto-alias-v1 "
"""Begins a key in a start's memo. The rest is an earlier name of the job's activity."""
MANY = "tenuto-many-v1"
"""The key in the memo of a job of many items."""
PAGED = "tenuto-paged-v1"
"""The metadata key of a result that only counts the items. The query RESULTS has theirs."""
RETURNS_EXCEPTIONS = "tenuto-exceptions-v1"
"""The metadata key of such a result, if errors belong among the items' results."""
RUN_BATCH = "tenuto.job.batch.v1"
"""The activity that runs a batch of jobs."""
_PREFIX, _OF_A_BATCH = "job:", "@tenuto-batch-v1"


def job_type(activity: str) -> str:
    return _PREFIX + activity


def batch_type(activity: str) -> str:
    return job_type(activity) + _OF_A_BATCH


def is_a_batch(workflow_type: str) -> bool:
    return workflow_type.endswith(_OF_A_BATCH)


def types_of(activities: Iterable[str]) -> list[str]:
    """The types of their jobs and their batches."""
    return [kind(name) for name in activities for kind in (job_type, batch_type)]


def activity_of(workflow_type: str) -> str | None:
    """The activity's name, or None for a workflow that is neither a job nor a batch of them."""
    name = workflow_type.removeprefix(_PREFIX).removesuffix(_OF_A_BATCH)
    return name if workflow_type.startswith(_PREFIX) else None


def ending_id(id: str, run_id: str) -> str:
    return f"{id[:200]}/ending-{run_id}"


def kept_id(id: str, run_id: str) -> str:
    return f"{id[:200]}/failed-{run_id}"


def same_types(workflow_type: str, memo: Iterable[str]) -> set[str]:
    """The types of the runs that a start may take for its own job, given its memo's keys."""
    aliases = (key.removeprefix(ALIAS) for key in memo if key.startswith(ALIAS))
    return {workflow_type, *map(job_type, aliases)}


def paged(count: int, failures: int, returns_exceptions: bool) -> Payload:
    """The payload that stands for a job's results, which are then to be asked for."""
    metadata = {"encoding": b"json/plain", PAGED: b"%d" % count}
    metadata |= {RETURNS_EXCEPTIONS: b"true"} if returns_exceptions else {}
    return Payload(
        metadata=metadata, data=json.dumps({"items": count, "failed": failures}).encode()
    )
