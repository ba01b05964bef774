"""What a batch holds. docs/formats.md states the format.

Each job is the very request that would have started it. So one that can't finish in its batch
needs only to be sent.
"""

from collections.abc import Iterable
from typing import TypeAlias

from temporalio.api.common.v1 import Payload
from temporalio.api.workflowservice.v1 import StartWorkflowExecutionRequest
from temporalio.client import Client

from tenuto._features.jobs.sent import SentJob
from tenuto._payloads.packing import packed, unpacked
from tenuto._worker.executors import on_the_loop

Request: TypeAlias = StartWorkflowExecutionRequest

TELL_HOOKS = "tenuto.job.batch.ended.v1"
LAST_SAVE = "tenuto.job.batch.saved.v1"
COMPLETED, GOES_ON = Payload(data=b"c"), Payload(data=b"j")
"""A job's outcome in its batch. The jobs past the last outcome have been cancelled."""


def pack_jobs(serialised: Iterable[bytes]) -> Payload:
    return packed(Payload(data=each) for each in serialised)


def unpack_jobs(batch: Payload) -> list[Request]:
    return [Request.FromString(each.data) for each in unpacked(batch)]


async def read_job(sdk: Client, request: Request) -> SentJob:
    """Only a codec needs the loop. No job in a batch has a stored payload."""
    if sdk.data_converter.payload_codec:
        return await on_the_loop(SentJob.read(sdk, request.input, request.header))
    return SentJob(sdk, [*request.input.payloads], dict(request.header.fields))
