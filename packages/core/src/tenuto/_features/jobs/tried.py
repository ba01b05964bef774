"""What a job has behind it if it began in a batch.

Its first attempt only repeats the failure that it had there. So the server counts that attempt,
and backs off or gives up just as for any job.
"""

import base64
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from temporalio.api.failure.v1 import Failure
from temporalio.client import Client

from tenuto._definitions.headers import Header
from tenuto._payloads.decoding import read_headers
from tenuto._worker.attempt import Attempt
from tenuto._worker.failures import sendable

_LARGEST_FAILURE = 32_768


@dataclass(frozen=True)
class Tried(Header):
    KEY = "tenuto-tried-v1"

    waited: timedelta = timedelta(0)
    """The time from its batch's start to its own."""
    failure: str | None = None
    """An encoded `Failure` in base64, or None if it has had no attempt."""
    is_final: bool = False

    @classmethod
    async def after(
        cls, sdk: Client, waited: timedelta, error: BaseException, *, is_final: bool
    ) -> Self:
        converter, failure = sdk.data_converter, Failure()
        await converter.encode_failure(await sendable(error, converter, _LARGEST_FAILURE), failure)
        return cls(waited, base64.b64encode(failure.SerializeToString()).decode(), is_final)


async def repeat_the_failure(sdk: Client, attempt: Attempt) -> None:
    """Raise it, if the attempt stands for the one in the batch."""
    tried = Tried.read(await read_headers(sdk, attempt.start.header_fields, [Tried.KEY]))
    if tried.failure and (tried.is_final or attempt.start.attempt == 1):
        attempt.is_reported = attempt.is_counted = True
        raise await sdk.data_converter.decode_failure(
            Failure.FromString(base64.b64decode(tried.failure))
        )
