"""Knowing which attempts a worker was running when it died.

An attempt may kill its process at once, so the worker tells its supervisor before each begins.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from tenuto._app.application import Application
from tenuto._base.loops import run_blocking
from tenuto._base.observers import Ids
from tenuto._features.jobs import names

logger = logging.getLogger("tenuto.worker")

_MOST_NOTED = 100
"""Later attempts are not noted in a job's history, which they could fill."""


class Witness:
    """An observer that sends each attempt's ids when it begins, and only its key when it ends."""

    def __init__(self, send: Callable[[object], None]) -> None:
        self._send = send

    @contextmanager
    def attempt(self, ids: Ids) -> Iterator[None]:
        self._send({"key": id(ids), "ids": ids})
        try:
            yield
        finally:
            self._send({"key": id(ids)})

    def activity_failed(self, error: BaseException, ids: Ids, *, needs_attention: bool) -> None:
        pass

    def workflow_stuck(self, error: BaseException, ids: Ids) -> None:
        pass


def report(app: Application, pid: int, attempts: Sequence[Ids]) -> None:
    """Log the attempts that have lost that process, and note the loss in each job."""
    own = [each for each in attempts if not str(each["activity_type"]).startswith("tenuto.")]
    for ids in own:
        logger.error(
            "Process %d was running attempt %d of %s, for %r. That is lost, and will time out.",
            pid,
            ids["attempt"],
            ids["activity_type"],
            ids["workflow_id"] or ids["activity_id"],
            extra={"temporal_activity": ids},
        )
    for ids in own:
        with suppress(Exception):  # The log has it, and the supervisor must go on.
            run_blocking(_note(app, ids))


async def _note(app: Application, ids: Ids) -> None:
    id, run_id = str(ids["workflow_id"]), str(ids["workflow_run_id"])
    if ids["workflow_id"] and int(str(ids["attempt"])) <= _MOST_NOTED:
        handle = app.connection.client.get_workflow_handle(id, run_id=run_id)
        if names.activity_of((await handle.describe()).workflow_type):
            await handle.signal(names.LOST_WORKER)
