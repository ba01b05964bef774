"""The jobs of every soak app. Each attempt leaves a line in a file, for the checker."""

import asyncio
import json
import os
import time
import uuid
from pathlib import Path

from temporalio import activity
from temporalio.exceptions import ApplicationError

import tenuto
from scripts.soak.flows import PATIENTLY

TOKENS = 30


def note(what, number, **more):
    line = {"what": what, "number": number, "key": tenuto.idempotency_key(), **more}
    with Path(os.environ["SOAK_ATTEMPTS"]).open("a") as file:
        file.write(json.dumps(line | {"at": time.monotonic()}) + "\n")


@tenuto.activity(**PATIENTLY)
async def echo(number: int, padding: str = "") -> int:
    note("run", number)
    await asyncio.sleep(0.05 * (number % 4))
    return number


@tenuto.activity(**PATIENTLY)
def picky(number: int, waits_for_file: str) -> int:
    note("run", number)
    if waits_for_file and not Path(waits_for_file).exists():
        raise ApplicationError("Not yet", non_retryable=True)
    return number


@tenuto.activity(**PATIENTLY)
def small(number: int) -> None:
    """One in five fails in its batch. Only the attempt that succeeds is its "end"."""
    note("run", number)
    time.sleep(0.05)
    if number % 5 == 0 and activity.info().attempt == 1:
        raise ApplicationError("Not yet")
    note("end", number, began=0)


@tenuto.activity(**PATIENTLY, process=True)
def in_a_child(number: int) -> int:
    note("run", number)
    time.sleep(1)
    return number


@tenuto.activity(**PATIENTLY, rate_limit="30/m")
async def limited(number: int) -> int:
    note("run", number, is_limited=True)
    return number


@tenuto.activity(start_to_close_timeout=45)
def stubborn(number: int, seconds: float) -> int:
    """It ignores a cancellation, and has time to sit out a freeze."""
    began = time.monotonic()
    note("run", number)
    time.sleep(seconds)
    note("end", number, began=began)
    return number


@tenuto.activity(**PATIENTLY)
async def talk() -> str:
    attempt = uuid.uuid4().hex
    for token in range(TOKENS):
        tenuto.publish([attempt, token])
        await asyncio.sleep(0.02)
    return attempt
