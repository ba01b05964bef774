import asyncio
import hashlib
import inspect
import io
import json
import sys
import textwrap
import uuid
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

from scripts.processes import wait_until
from tenuto._app.rpc_errors import unless_gone
from tenuto._commands.console import Console
from tenuto._commands.parser import add_commands, run_command
from tenuto._features.jobs.starts import many_start

# The SDK would hold each heartbeat back until four fifths of its timeout have passed.
PROMPT_BEATS = {"max_heartbeat_throttle_interval": 0.1}


def logged(caplog, text, level="ERROR"):
    """Wait for a record whose message or exception holds the text."""

    def find():
        with caplog.handler.lock:  # It has the record before it has written `caplog.text`.
            records = list(caplog.records)
        for record in records:
            error = record.exc_info[1] if record.exc_info else ""
            if record.levelname == level and text in f"{record.getMessage()} {error}":
                return record
        return None

    return wait_until(find, lambda: f"a record with {text!r} in:\n{caplog.text}", 30)


class Blocking:
    """Drives the async client from a plain test, so that one test covers both clients."""

    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if not callable(member):
            return member
        return lambda *args, **kwargs: self._finish(member(*args, **kwargs))

    @classmethod
    def _finish(cls, value):
        if inspect.isasyncgen(value):
            return asyncio.run(_collect(value))
        if inspect.iscoroutine(value):
            value = asyncio.run(value)
        is_ours = type(value).__module__.startswith("tenuto.") and not isinstance(value, str)
        return cls(value) if is_ours else value


async def _collect(generator):
    return [item async for item in generator]


def beside_the_browser(call, *args, **kwargs):
    """Playwright keeps a loop running on the test's thread, where a blocking client refuses."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call, *args, **kwargs).result()


@contextmanager
def importable(directory, files):
    """Write a package under a new name, which `PKG` stands for in its files."""
    name = f"pkg_{uuid.uuid4().hex[:8]}"
    for path, text in {"__init__.py": "", **files}.items():
        file = directory / name / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n").replace("PKG", name))
    sys.path.insert(0, str(directory))
    try:
        yield name
    finally:
        sys.path.remove(str(directory))


def command(temporal, *words, status=0):
    """Run a command in this process, and return what it said."""
    parser, said = ArgumentParser(), io.StringIO()
    add_commands(parser)
    returned = run_command(temporal._application, parser.parse_args(words), Console(said, said))
    assert returned == status, said.getvalue()
    return said.getvalue()


def answer(temporal, *words, status=0):
    return json.loads(command(temporal, *words, "--json", status=status))


def failed_jobs(temporal, count, *words):
    """Wait until `list --failed` shows that many, and return them."""

    def listed():
        return answer(temporal, "list", "--failed", *words)

    return wait_until(lambda: len(jobs := listed()) == count and [jobs], lambda: str(listed()))[0]


def forget(temporal, id):
    """Do to the latest run of that id what the namespace's retention does."""
    sdk = temporal.client.sdk
    run_id = temporal.client.get_workflow_handle(id).describe().run_id
    request = DeleteWorkflowExecutionRequest(
        namespace=sdk.namespace, workflow_execution={"workflow_id": id, "run_id": run_id}
    )
    temporal.client.run(sdk.workflow_service.delete_workflow_execution(request))
    wait_until(lambda: not temporal.client.count_workflows(f"RunId = '{run_id}'").count)
    handle = sdk.get_workflow_handle(id, run_id=run_id)
    wait_until(lambda: not temporal.client.run(unless_gone(handle.describe())))


def enqueue_many(temporal, activity, columns, options):
    """The async call for that app, where several have discovered the activity."""
    return temporal.aclient._enqueue(many_start(temporal._application, activity, columns, options))


def replay(temporal, id):
    query = f"WorkflowId = '{id}'"
    wait_until(lambda: temporal.client.count_workflows(query).count)
    command(temporal, "replay", "--query", query)


def released_key(info):
    """Version 1 of the idempotency key, which gateways and stored results hold."""
    scheduled = info.scheduled_time.isoformat() if info.workflow_id and not info.is_local else None
    run_id = info.workflow_run_id or info.activity_run_id
    parts = [info.namespace, run_id, info.activity_type, info.activity_id, scheduled]
    digest = hashlib.sha256(json.dumps(parts).encode()).digest()
    return str(uuid.UUID(bytes=digest[:16], version=4))
