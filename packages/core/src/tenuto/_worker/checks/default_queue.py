"""Keeping two apps that name no task queue from taking each other's work.

The first leaves its mark in the server's record of a side queue. An app has no name of its own,
so it is known by where its code is, or by most of its definitions.
"""

import hashlib
import re
import socket
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice import v1 as api
from temporalio.service import RPCError

from tenuto._app.application import Application
from tenuto._app.queue_marks import KEEPS_NO_MARKS, leave_mark, mark_of
from tenuto._base.problems import Problem
from tenuto._base.side_queues import MARK, features_queue
from tenuto._definitions.records import ActivityRecord, WorkflowRecord
from tenuto._worker.feature import features_of

_QUEUE = "default"
_SIDE_QUEUE = f"{_QUEUE}{MARK}owner"
_FORMAT = "tenuto-app-v1"
_MOST_DIGESTS = 60


class _Mark(NamedTuple):
    packages: str
    place: str
    project: str
    """The name of its folder, without the numbers and hashes that tell releases apart."""
    definitions: frozenset[str]

    @classmethod
    def of(cls, app: Application) -> Self:
        registry = app.registry
        records: list[WorkflowRecord | ActivityRecord]
        records = [*registry.workflows_on(_QUEUE), *registry.activities_on(_QUEUE)]
        names = {(each.where.partition(".")[0], each.name) for each in records}
        # The definitions of django.tasks are in every app that has them.
        names = {each for each in names if not each[0].startswith("tenuto")}
        packages = sorted({package for package, _ in names})
        first = sys.modules.get(packages[0]) if packages else None
        path = Path(getattr(first, "__file__", None) or "").resolve()
        folder = path.parent.parent if path.stem == "__init__" else path.parent
        place = _digest([socket.gethostname(), path])
        project = _digest([re.sub("[0-9a-f]{7,}|[0-9]+", "", folder.name)])
        digests = sorted(map(_digest, names))[:_MOST_DIGESTS]
        return cls(",".join(packages)[:100], place, project, frozenset(digests))

    @classmethod
    def read(cls, text: str) -> Self | None:
        match text.split(" "):
            case [format, packages, place, project, *definitions] if format == _FORMAT:
                return cls(packages, place, project, frozenset(definitions))
        return None

    def __str__(self) -> str:
        return " ".join(
            [_FORMAT, self.packages, self.place, self.project, *sorted(self.definitions)]
        )

    def is_of_the_same_app(self, other: Self) -> bool:
        fewest, most = sorted((len(self.definitions), len(other.definitions)))
        twice_the_shared = 2 * len(self.definitions & other.definitions)
        is_alike = (
            twice_the_shared >= fewest if self.project == other.project else twice_the_shared > most
        )
        return self.place == other.place or is_alike


async def check_default_queue(app: Application, *, claims_it: bool) -> list[Problem]:
    if _QUEUE not in app.queues or app.environment.is_test:
        return []
    own, is_named = _Mark.of(app), "task_queue" in app.settings.model_fields_set
    try:
        found = _Mark.read(await mark_of(app.connection, _SIDE_QUEUE) or "")
        if found and not (is_named or own.is_of_the_same_app(found)) and await _is_in_use(app):
            return [_taken(app, found)]
        if claims_it and found != own:
            await leave_mark(app.connection, _SIDE_QUEUE, str(own))
    except RPCError as error:
        if error.status not in KEEPS_NO_MARKS:
            raise
    return []


def _taken(app: Application, other: _Mark) -> Problem:
    setting = app.framework.spell_setting("task_queue")
    return Problem(
        "E016",
        f"Another app ({other.packages}) uses the task queue {_QUEUE!r} in the namespace "
        f"{app.endpoint.namespace!r}, and each would take the other's work. Give this one a name "
        f"of its own in the setting {setting}. If it is the same app, set that to {_QUEUE!r}.",
    )


async def _is_in_use(app: Application) -> bool:
    sdk, queues = app.connection.client, (_QUEUE, features_queue(_QUEUE))
    request = api.DescribeTaskQueueRequest(
        namespace=app.endpoint.namespace,
        task_queue=TaskQueue(name=features_queue(_QUEUE)),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    if (await sdk.workflow_service.describe_task_queue(request, retry=True)).pollers:
        return True
    if (await sdk.count_workflows(f"TaskQueue IN {queues} AND ExecutionStatus = 'Running'")).count:
        return True
    return any([await each.has_work_for(app, _QUEUE) for each in features_of(app)])


def _digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:8]
