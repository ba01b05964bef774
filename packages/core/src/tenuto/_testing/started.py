"""What a test has started."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tenuto._app.application import Application
from tenuto._app.given_options import noted_in
from tenuto._base.loops import apart
from tenuto._features.batched.contents import unpack_jobs
from tenuto._features.in_tests.record import of_this_test
from tenuto._features.jobs.names import activity_of, is_a_batch
from tenuto._features.jobs.sent import SentJob
from tenuto._features.jobs.tried import Tried
from tenuto._payloads.decoding import decoded


@dataclass(frozen=True)
class Started:
    """A workflow or a job that a client or the outbox started."""

    workflow: str
    """The workflow's name, or that of a job's activity."""
    id: str
    args: list[Any]
    """The arguments by position. A job of `enqueue_many` has a list for each parameter."""
    options: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """What was given to `with_options` or, besides the id, to the start. `==` leaves it out."""
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    """What a job's `**kwargs` was given."""


def started() -> list[Started]:
    """The workflows and jobs that the `in_tests` setting has recorded in this test, in order."""
    return [apart(read_start(each.app, each.request)) for each in of_this_test()]


async def read_starts(app: Application, requests: Sequence[Any]) -> list[Started]:
    """A batch stands for its jobs, each once even if it has gone on by itself."""
    own: list[Any] = []
    for request in requests:
        if is_a_batch(request.workflow_type.name):
            own += unpack_jobs(*await decoded(app.connection.client, request.input.payloads))
        elif Tried.KEY not in request.header.fields:
            own.append(request)
    return [await read_start(app, each) for each in own]


async def read_start(app: Application, request: Any) -> Started:
    registry, payloads = app.registry, request.input.payloads
    options = noted_in(request.header.fields)
    if hasattr(request, "activity_type"):
        id, name = request.activity_id, request.activity_type.name
        record: Any = registry.activities_by_name.get(name)
    elif name := activity_of(request.workflow_type.name):
        job = await SentJob.read(app.connection.client, request.input, request.header)
        values, keywords = (
            job.values(registry.declared.get(name)),
            job.plan.rules.parameters.keywords,
        )
        count = len(values) - len(keywords)
        extras = dict(zip(keywords, values[count:], strict=True))
        return Started(name, request.workflow_id, values[:count], options, extras)
    else:
        id, name = request.workflow_id, request.workflow_type.name
        record = registry.workflows_by_name.get(name)
    hints = record.signature.hints(len(payloads)) if record else None
    return Started(name, id, await app.converter.decode(payloads, hints), options)
