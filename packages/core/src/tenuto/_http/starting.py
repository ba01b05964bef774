"""Starting a workflow or a job from a request, and telling how it stands."""

import hashlib
import json
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from urllib.parse import quote

from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from tenuto._app.application import Application
from tenuto._base.durations import Duration, as_timedelta
from tenuto._base.errors import UnavailableError, WaitTimeoutError, WorkflowNotFoundError
from tenuto._base.generics import AnyMethod, Options
from tenuto._client.async_client import AsyncClient
from tenuto._client.calls import MAX_ID_BYTES, record_of
from tenuto._client.jobs import AnyActivity, job_start
from tenuto._client.options import StartOptions
from tenuto._context.values import read_context
from tenuto._definitions.activities import BaseActivity
from tenuto._http.replies import Reply

KEY_HEADER = "Idempotency-Key"
MAX_KEY_LENGTH = 255


class ReplyOptions(StartOptions, total=False):
    """The options of a start, and `wait` and `user` as docs/http.md explains them."""

    id: str
    start_signal: AnyMethod[None] | None
    start_signal_args: Sequence[object]
    user: object
    wait: Duration


async def start_reply(
    app: Application,
    key: str | None,
    workflow: object,
    args: Sequence[object],
    status_url: Callable[[str], object],
    options: Options,
) -> Reply:
    client, user = AsyncClient(app), options.pop("user", None)
    wait = as_timedelta(options.pop("wait", 2), "wait")
    if isinstance(workflow, BaseActivity):
        name, options = workflow._name, _of_a_job(workflow, options)
    else:
        name = workflow if isinstance(workflow, str) else str(record_of(workflow).name)
    is_keyed = bool(key) and "id" not in options
    if key and is_keyed:
        user = (await read_context()).get("user_id") if user is None else user
        if user is None:
            return Reply.problem(400, f"{KEY_HEADER} needs a signed-in user.")
        if len(key) > MAX_KEY_LENGTH:
            return Reply.problem(400, f"{KEY_HEADER} may have {MAX_KEY_LENGTH} characters.")
        # Running workflows have these ids, so the recipe can never change.
        digest = hashlib.sha256(json.dumps([str(user), key]).encode()).hexdigest()
        options |= {
            "id": f"{name}-{digest}",
            "id_reuse_policy": WorkflowIDReusePolicy.REJECT_DUPLICATE,
        }
    id = options.setdefault("id", f"{name}-{uuid.uuid4().hex}")
    try:
        if isinstance(workflow, BaseActivity):
            call = job_start(app, workflow.with_options(id=id), args, {})
            call.options.update(options)
            await client._start(call)
        else:
            await client._start_workflow(workflow, args, options)
    except WorkflowAlreadyStartedError:
        if not is_keyed:
            raise
    try:
        if wait:
            with suppress(WaitTimeoutError, UnavailableError):  # It has started, so 202 is true.
                result = await client.get_workflow_handle(id).result(timeout=wait)
                return Reply.json(200, {"id": id, "status": "completed", "result": result})
    except WorkflowFailureError:
        return Reply(500, (failed := await status_reply(app, id)).body, failed.headers)
    url = str(status_url(id))
    body = {"id": id, "status": "running", "status_url": url}
    return Reply.json(202, body, {"Location": _for_header(url), "Retry-After": "1"})


async def status_reply(app: Application, id: str) -> Reply:
    """Why a workflow failed is for the app's logs, not for its callers."""
    if not 0 < len(id.encode()) <= MAX_ID_BYTES:
        raise WorkflowNotFoundError("No workflow can have this id.")
    handle = AsyncClient(app).get_workflow_handle(id)
    status = (await handle.describe()).status or WorkflowExecutionStatus.RUNNING
    body = {"id": id, "status": status.name.lower()}
    if status is WorkflowExecutionStatus.COMPLETED:
        body["result"] = await handle.result()
    return Reply.json(200, body, {"Cache-Control": "no-store"})


def _of_a_job(activity: AnyActivity, options: Options) -> Options:
    for name in options.keys() - {"id"}:
        raise TypeError(f"A job takes its options from with_options(), so not {name} from here.")
    return ({"id": id} if (id := activity._option("id")) else {}) | options


def _for_header(url: str) -> str:
    """The id in it may be anything, and a header takes only some characters."""
    return quote(url, safe="/:?#[]@!$&'()*+,;=%")
