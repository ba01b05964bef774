"""Who did what, kept on the server. docs/formats.md states the format."""

import hashlib
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta

from temporalio.client import WorkflowExecution
from temporalio.common import RawValue

from tenuto._api.features import ACTION
from tenuto._app.application import Application
from tenuto._app.resting import resting
from tenuto._app.visibility import by_id, quoted
from tenuto._base.errors import ConfigurationError
from tenuto._base.side_queues import actions_queue
from tenuto._definitions.headers import Header
from tenuto._inspection.listings import PATIENCE
from tenuto._inspection.selection import OPEN
from tenuto._payloads.context.values import fixed_context

_KEPT_FOR = timedelta(days=90)


@dataclass(frozen=True)
class Action:
    """An entry in the log of who did what."""

    time: datetime
    user: str
    subject: str
    """The id of the thing to which it was done."""
    what: str


@dataclass(frozen=True)
class _Stored(Action, Header):
    KEY = "tenuto-action-v1"


async def write(app: Application, section: str, action: Action) -> None:
    with fixed_context({}):
        await app.connection.client.start_workflow(
            ACTION,
            id=_prefix(section, action.subject) + uuid.uuid4().hex,
            task_queue=actions_queue(app.settings.task_queue),
            memo={_Stored.KEY: _Stored(**vars(action)).as_value()},
            rpc_timeout=PATIENCE,
            **resting(_KEPT_FOR),
        )


async def read(app: Application, section: str, subject: str | None, most: int) -> list[Action]:
    """The latest entries on one subject, or on all of the section."""
    queue = quoted(actions_queue(app.settings.task_queue))
    query = f"TaskQueue = {queue} AND {OPEN} AND {by_id(_prefix(section, subject), prefix=True)}"
    runs = app.connection.client.list_workflows(
        query, limit=most, page_size=most, rpc_timeout=PATIENCE
    )
    return [await _entry(run) async for run in runs]


async def _entry(run: WorkflowExecution) -> Action:
    try:
        return _Stored.of_value(await run.memo_value(_Stored.KEY, type_hint=RawValue))
    except ConfigurationError as error:
        return Action(run.start_time, "", "", f"This entry can't be read. {error}")


def _prefix(section: str, subject: str | None) -> str:
    digest = "" if subject is None else f"{hashlib.sha256(subject.encode()).hexdigest()[:32]}/"
    return f"tenuto-action/{section}/{digest}"
