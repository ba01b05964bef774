"""What a batch holds. docs/formats.md states the format.

Each job is the very request that would have started it. So one that can't finish in its batch
needs only to be sent.
"""

from collections.abc import Iterable
from typing import TypeAlias

from temporalio.api.common.v1 import Payload
from temporalio.api.workflowservice.v1 import StartWorkflowExecutionRequest

from tenuto._payloads.packing import packed, unpacked

Request: TypeAlias = StartWorkflowExecutionRequest

TELL_HOOKS = "tenuto.job.batch.ended.v1"
LAST_SAVE = "tenuto.job.batch.saved.v1"
COMPLETED, GOES_ON = Payload(data=b"c"), Payload(data=b"j")
"""A job's outcome in its batch. The jobs past the last outcome have been cancelled."""


def pack_jobs(serialised: Iterable[bytes]) -> Payload:
    return packed(Payload(data=each) for each in serialised)


def unpack_jobs(batch: Payload) -> list[Request]:
    return [Request.FromString(each.data) for each in unpacked(batch)]
