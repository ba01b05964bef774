"""Whatever an attempt raises, as a failure that the server takes and keeps."""

import asyncio
import concurrent.futures
import itertools
from collections.abc import Iterator
from contextlib import suppress
from types import TracebackType
from typing import NamedTuple

from temporalio.api.failure.v1 import Failure
from temporalio.converter import DataConverter
from temporalio.exceptions import ApplicationError, CancelledError, FailureError

from tenuto._sdk.activities import completes_later

RETRY_LIMIT = 4096
"""What the server keeps of a failure that it retries. It can't shorten an encrypted one."""


class _Size(NamedTuple):
    causes: int
    characters: int
    frames: int
    has_details: bool


# Each is tried in turn. What goes first is what a reader misses least.
_SIZES = (
    _Size(20, 20_000, 100, True),
    _Size(3, 500, 4, True),
    _Size(20, 20_000, 100, False),
    _Size(2, 400, 3, False),
    _Size(0, 400, 2, False),
    _Size(0, 200, 0, False),
)
_DEEPEST_CHAIN = 40  # Protobuf refuses a message that is nested much deeper.


class StandInError(ApplicationError):
    """Goes to the server for an exception that could not go as it is."""

    original: BaseException


def stand_in(error: BaseException, *, is_final: bool = False) -> StandInError:
    """The same failure as an ApplicationError, which is all that the server takes from a worker."""
    copy = _copy(error, _text(error), has_details=True, is_final=is_final)
    copy.__cause__, copy.__suppress_context__ = _cause_of(error), True
    return copy.with_traceback(error.__traceback__)


def would_harm_the_worker(error: BaseException) -> bool:
    """asyncio ends its loop for some exceptions, and the SDK its worker for others."""
    is_the_sdks_own = completes_later(error)
    if isinstance(error, asyncio.CancelledError | CancelledError) or is_the_sdks_own:
        return False
    is_reserved = isinstance(error, StopIteration | concurrent.futures.BrokenExecutor)
    return is_reserved or not isinstance(error, Exception)


async def sendable(
    error: BaseException, converter: DataConverter, limit: int, *, keeps_details: bool = False
) -> BaseException:
    """The error itself if it can be sent within the limit, and else as much of it as can."""
    if isinstance(error, FailureError) and not isinstance(error, ApplicationError):
        error = stand_in(error)
    is_deep = len(list(_chain(error, _DEEPEST_CHAIN))) > _DEEPEST_CHAIN
    if not is_deep and await _fits(error, converter, limit):
        return error
    for size in [each for each in _SIZES if each.has_details or not keeps_details]:
        if await _fits(shorter := _shortened(error, size), converter, limit):
            return shorter
    return error if keeps_details else shorter


async def _fits(error: BaseException, converter: DataConverter, limit: int) -> bool:
    failure = Failure()
    try:
        await converter.encode_failure(error, failure)
    except Exception:
        return False
    return failure.ByteSize() <= limit


def _shortened(error: BaseException, size: _Size) -> StandInError:
    chain = []
    for each in _chain(error, size.causes):
        text = _text(each)
        if len(text) > size.characters:
            text = f"{text[: size.characters]}... ({len(text) - size.characters:,} more characters)"
        copy = _copy(each, text, has_details=size.has_details and each is error)
        copy.__suppress_context__ = True
        chain.append(copy.with_traceback(_last_frames(each.__traceback__, size.frames)))
    for copy, cause in itertools.pairwise(chain):
        copy.__cause__ = cause
    return chain[0]


def _copy(
    error: BaseException, text: str, *, has_details: bool, is_final: bool = False
) -> StandInError:
    if isinstance(error, ApplicationError):
        copy = StandInError(
            text,
            *(error.details if has_details else ()),
            type=_as_text(error.type or (type(error).__name__ if is_final else ""))[:200] or None,
            non_retryable=bool(is_final or error.non_retryable),
            next_retry_delay=error.next_retry_delay if has_details else None,
            category=error.category,
        )
    else:
        copy = StandInError(text, type=type(error).__name__[:200], non_retryable=is_final)
    copy.original = getattr(error, "original", error) if isinstance(error, StandInError) else error
    return copy


def _chain(error: BaseException | None, most_causes: int) -> Iterator[BaseException]:
    for _ in range(most_causes + 1):
        if error is None:
            return
        yield error
        error = _cause_of(error)


def _cause_of(error: BaseException) -> BaseException | None:
    """The cause as the SDK sees it: only its own errors keep the one they were raised during."""
    has_context = isinstance(error, FailureError) and not error.__suppress_context__
    return error.__cause__ or (error.__context__ if has_context else None)


def _text(error: BaseException) -> str:
    with suppress(Exception):
        return _as_text(error.message if isinstance(error, FailureError) else error)
    return "(its message can't be read)"


def _as_text(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()


def _last_frames(traceback: TracebackType | None, count: int) -> TracebackType | None:
    entries = []
    while traceback:
        entries.append(traceback)
        traceback = traceback.tb_next
    return entries[-count:][0] if entries and count else None
