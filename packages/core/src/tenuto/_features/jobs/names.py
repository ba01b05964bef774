"""What a job's caller and its workflow agree on. Histories hold these names."""

import json

from temporalio.api.common.v1 import Payload

AGAIN = "tenuto.job.again.v1"
MORE_ITEMS = "tenuto.job.items.v1"
RESULTS = "tenuto.job.results.v1"
MANY = "tenuto-many-v1"
"""The key in the memo of a job of many items."""
PAGED = "tenuto-paged-v1"
"""The metadata key of a result that only counts the items. The query RESULTS has theirs."""
RETURNS_EXCEPTIONS = "tenuto-exceptions-v1"
"""The metadata key of such a result, if errors belong among the items' results."""
_PREFIX = "job:"


def job_type(activity: str) -> str:
    return _PREFIX + activity


def activity_of(workflow_type: str) -> str | None:
    """The activity's name, or None for a workflow that is no job."""
    return workflow_type.removeprefix(_PREFIX) if workflow_type.startswith(_PREFIX) else None


def paged(count: int, failures: int, returns_exceptions: bool) -> Payload:
    """The payload that stands for a job's results, which are then to be asked for."""
    metadata = {"encoding": b"json/plain", PAGED: b"%d" % count}
    metadata |= {RETURNS_EXCEPTIONS: b"true"} if returns_exceptions else {}
    return Payload(
        metadata=metadata, data=json.dumps({"items": count, "failed": failures}).encode()
    )
