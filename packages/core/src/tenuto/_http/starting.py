"""Starting a workflow or a job from a request, and telling how it stands."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import quote

from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from tenuto._api.async_client import AsyncClient
from tenuto._app.application import Application
from tenuto._base.durations import Duration, as_timedelta
from tenuto._base.errors import UnavailableError, WaitTimeoutError, WorkflowNotFoundError
from tenuto._base.generics import AnyMethod, Options
from tenuto._base.refusals import Refusal
from tenuto._client.calls import MAX_ID_BYTES, Call, record_of, start_call
from tenuto._client.options import StartOptions
from tenuto._client.starting import start
from tenuto._definitions.activities import BaseActivity, spec_of
from tenuto._features.events.live_state import live_state
from tenuto._features.jobs.starts import AnyActivity, JobStart, job_start
from tenuto._features.outbox.joining import transaction_with_writes
from tenuto._features.outbox.recorder import recording_client
from tenuto._features.outbox.recording import write_within
from tenuto._features.outbox.terms import Terms
from tenuto._http import idempotency
from tenuto._http.replies import Reply
from tenuto._payloads.context.values import read_context

KEY_HEADER = "Idempotency-Key"
MAX_KEY_LENGTH = 255
KEY_REUSED = f"This {KEY_HEADER} belongs to another request."
_NOT_CACHED = {"Cache-Control": "no-store"}
_PATIENCE_FOR_PROGRESS = 1


class ReplyOptions(StartOptions, total=False):
    """The options of a start, and `wait` and `user` as docs/http.md explains them."""

    id: str
    start_signal: AnyMethod[None] | None
    start_signal_args: Sequence[object]
    user: object
    wait: Duration


class Prepared(NamedTuple):
    """A start that has been checked. A job's hooks are told before it goes on."""

    call: Call
    fingerprint: str
    wait: timedelta
    has_started: bool
    """Whether an earlier request with its key has started it."""
    job: JobStart | None


async def prepare(
    app: Application, key: str | None, workflow: object, args: Sequence[object], options: Options
) -> Prepared | Reply:
    user, job = options.pop("user", None), None
    wait = as_timedelta(options.pop("wait", 2), "wait")
    if isinstance(workflow, BaseActivity):
        name, options = spec_of(workflow).name, _of_a_job(workflow, options)
    else:
        name = workflow if isinstance(workflow, str) else str(record_of(workflow).name)
    fingerprint = ""
    if key and "id" not in options:
        context = await read_context()
        if (user := context.get("user_id") if user is None else user) is None:
            return Reply.problem(400, f"{KEY_HEADER} needs a signed-in user.")
        if len(key) > MAX_KEY_LENGTH:
            return Reply.problem(400, f"{KEY_HEADER} may have {MAX_KEY_LENGTH} characters.")
        fingerprint = idempotency.fingerprint_of(app, args, context)
        options |= {
            "id": idempotency.id_for(name, user, key),
            "id_reuse_policy": WorkflowIDReusePolicy.REJECT_DUPLICATE,
            "memo": {**(options.get("memo") or {}), idempotency.MEMO_KEY: fingerprint},
        }
    id = options.setdefault("id", f"{name}-{uuid.uuid4().hex}")
    if isinstance(workflow, BaseActivity):
        job = job_start(app, workflow.with_options(id=id), args, {})
        call, memo = job.call, job.call.options.get("memo", {}) | options.get("memo", {})
        call.options.update(options, memo=memo or None)
    else:
        call = start_call(app, workflow, args, options)
    within = transaction_with_writes(app, "start_response")
    # Neither the outbox nor a signal-with-start hears of a run that is there already.
    must_look = fingerprint and (
        within or call.options.get("start_signal") or (job and job.is_heard)
    )
    has_started = bool(must_look and await idempotency.has_started(app, id, fingerprint))
    return Prepared(call, fingerprint, wait, has_started, None if has_started else job)


async def start_reply(
    app: Application, prepared: Prepared, status_url: Callable[[str], object]
) -> Reply:
    client, id, wait = AsyncClient(app), prepared.call.options["id"], prepared.wait
    try:
        if (
            prepared.has_started or await _start(app, prepared.call, prepared.fingerprint)
        ) and wait:
            with suppress(WaitTimeoutError, UnavailableError):  # It has started, so 202 is true.
                result = await client.get_workflow_handle(id).result(timeout=wait)
                return Reply.json(200, {"id": id, "status": "completed", "result": result})
    except WorkflowFailureError:
        failed = await standing(app, id)
        return Reply.json(422 if "detail" in failed else 500, failed, _NOT_CACHED)
    url = str(status_url(id))
    body = {"id": id, "status": "running", "status_url": url}
    return Reply.json(202, body, {"Location": _for_header(url), "Retry-After": "1"})


async def _start(app: Application, call: Call, fingerprint: str) -> bool:
    """Returns whether the workflow exists now. It doesn't if it waits for the caller's commit."""
    id, within = call.options["id"], transaction_with_writes(app, "start_response")
    if fingerprint and not call.options.get("start_signal"):
        call.options["id_conflict_policy"] = WorkflowIDConflictPolicy.FAIL
    if within:
        terms = Terms(KEY_HEADER if fingerprint else None, None, fingerprint)
        await write_within(app, within, terms, start(app, recording_client(app.connection), call))
        return False
    try:
        await start(app, app.connection.client, call)
    except WorkflowAlreadyStartedError:
        if not fingerprint:
            raise
        await idempotency.require_same(app, id, fingerprint)
    return True


async def status_reply(app: Application, id: str) -> Reply:
    return Reply.json(200, await standing(app, id), _NOT_CACHED)


async def standing(app: Application, id: str, run_id: str | None = None) -> dict[str, object]:
    """How a workflow stands. Why it failed is left to the app's logs, unless it is a refusal."""
    require_possible(id)
    client = AsyncClient(app)
    run = await client.get_workflow_handle(id, run_id=run_id).describe()
    handle = client.get_workflow_handle(id, run_id=run.run_id)
    status = run.status or WorkflowExecutionStatus.RUNNING
    body: dict[str, object] = {"id": id, "status": status.name.lower()}
    if status is WorkflowExecutionStatus.RUNNING:
        if progress := (await live_state(client.sdk, run, _PATIENCE_FOR_PROGRESS)).progress:
            body["progress"] = progress
    elif status in (WorkflowExecutionStatus.COMPLETED, WorkflowExecutionStatus.FAILED):
        try:
            body["result"] = await handle.result(follow_runs=False)
        except WorkflowFailureError as error:
            if (reason := Refusal.reason_of(error)) is not None:
                body["detail"] = reason
    return body


def require_possible(id: str) -> None:
    if not 0 < len(id.encode()) <= MAX_ID_BYTES:
        raise WorkflowNotFoundError("No workflow can have this id.")


def _of_a_job(activity: AnyActivity, options: Options) -> Options:
    for name in options.keys() - {"id"}:
        raise TypeError(f"A job takes its options from with_options(), so not {name} from here.")
    return ({"id": id} if (id := spec_of(activity).option("id")) else {}) | options


def _for_header(url: str) -> str:
    """The id in it may be anything, and a header takes only some characters."""
    return quote(url, safe="/:?#[]@!$&'()*+,;=%")
