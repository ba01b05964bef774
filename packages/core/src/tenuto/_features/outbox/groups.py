"""Which batched jobs may share a batch, and when their process next looks at them."""

import hashlib
import uuid
from typing import NamedTuple, Self

from tenuto._base.clocks import monotonic
from tenuto._features.batched.contents import Request
from tenuto._features.jobs.names import activity_of
from tenuto._payloads.packing import PART_BYTES

_LARGEST_JOB = PART_BYTES // 4


class Group(NamedTuple):
    """Its `id` is the `workflow_id` of its rows, and a batch's id has the same form."""

    activity: str
    size: int
    mark: str

    @classmethod
    def of(cls, job: Request, size: int) -> Self | None:
        """Return None for a job that is so large that it goes alone."""
        if job.ByteSize() > _LARGEST_JOB or any(
            each.external_payloads for each in job.input.payloads
        ):
            return None
        digest = hashlib.sha256(shared_by(job).SerializeToString(deterministic=True))
        return cls(str(activity_of(job.workflow_type.name))[:200], size, digest.hexdigest()[:24])

    @classmethod
    def named(cls, id: str) -> Self:
        activity, _, size, mark = id.rsplit("-", 3)
        return cls(activity, int(size), mark)

    @property
    def id(self) -> str:
        return f"{self.activity}-batch-{self.size}-{self.mark}"

    def new_batch_id(self) -> str:
        return self._replace(mark=uuid.uuid4().hex).id


def shared_by(job: Request) -> Request:
    """All that a batch takes from its jobs. So tenants that the server tells apart share none."""
    shared = Request(workflow_type=job.workflow_type, task_queue=job.task_queue)
    for name in ("priority", "search_attributes"):
        if job.HasField(name):
            getattr(shared, name).CopyFrom(getattr(job, name))
    return shared


class Reminders:
    def __init__(self) -> None:
        self._times: dict[Group, float] = {}
        self._counts: dict[Group, int] = {}

    def __len__(self) -> int:
        return len(self._times)

    @property
    def seconds_left(self) -> float:
        return max(min(self._times.values(), default=float("inf")) - monotonic(), 0)

    def add(self, group: Group, seconds: float, jobs: int) -> bool:
        """Note more jobs of a group. Returns whether its time has moved."""
        count = self._counts[group] = self._counts.get(group, 0) + jobs
        time = monotonic() + (seconds if count < group.size else 0)
        if is_sooner := time < self._times.get(group, float("inf")):
            self._times[group] = time
        return is_sooner

    def take_due(self) -> list[Group]:
        now = monotonic()
        due = [group for group, time in self._times.items() if time <= now]
        for group in due:
            del self._times[group], self._counts[group]
        return due
