"""What a job's caller and its workflow agree on. Histories hold these names."""

import json

from temporalio.api.common.v1 import Payload

AGAIN = "tenuto.job.again.v1"
MORE_ITEMS = "tenuto.job.items.v1"
RESULTS = "tenuto.job.results.v1"
PAGED = "tenuto-paged-v1"
"""In the metadata of a result that only counts the items. The query RESULTS has theirs."""
_PREFIX = "job:"


def job_type(activity: str) -> str:
    return _PREFIX + activity


def activity_of(workflow_type: str) -> str | None:
    """If that is the type of a job."""
    return workflow_type.removeprefix(_PREFIX) if workflow_type.startswith(_PREFIX) else None


def paged(count: int, failures: int) -> Payload:
    """In place of a job's results, which are then to be asked for."""
    metadata = {"encoding": b"json/plain", PAGED: b"%d" % count}
    return Payload(
        metadata=metadata, data=json.dumps({"items": count, "failed": failures}).encode()
    )
