"""Replaying with the app's converter, keys, sandbox and interceptors."""

import asyncio
import dataclasses
import functools
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from temporalio import client, converter, worker
from temporalio.plugin import SimplePlugin
from temporalio.runtime import Runtime, TelemetryConfig

from tenuto._app.application import Application
from tenuto._features.renames.replays import with_present_names
from tenuto._payloads.data_converter import EncodedFailures
from tenuto._worker.feature import own_workflows
from tenuto._worker.interceptor import WorkflowInterceptor
from tenuto._workflow.instance import Runner

_SHARED_WITH_WORKERS = ("workflow_runner", "workflow_failure_exception_types", "debug_mode")


@asynccontextmanager
async def replaying(
    app: Application,
) -> AsyncIterator[Callable[[client.WorkflowHistory], Awaitable[Exception | None]]]:
    """Yield a function that replays one history and returns its failure, if any."""
    settings, config = app.settings, app.connection.client.config()
    options: Any = {k: v for k, v in settings.worker_options.items() if k in _SHARED_WITH_WORKERS}
    options |= Runner.for_worker(options.get("workflow_runner", app.sandbox))
    data = config["data_converter"]
    if data.failure_converter_class is EncodedFailures:
        # The default converter decrypts failures too, and leaves the replay's own readable.
        data = dataclasses.replace(data, failure_converter_class=converter.DefaultFailureConverter)
    replayer = worker.Replayer(
        workflows=[
            *(record.cls for record in app.registry.workflows),
            *own_workflows(app),
        ],
        namespace=config["namespace"],
        data_converter=data,
        header_codec_behavior=config["header_codec_behavior"],
        plugins=[
            *(each for each in settings.plugins if isinstance(each, worker.Plugin)),
            *([SimplePlugin("tenuto", data_converter=data)] if settings.plugins else []),
        ],
        interceptors=[
            *(each for each in settings.interceptors if isinstance(each, worker.Interceptor)),
            WorkflowInterceptor(app),
        ],
        runtime=_quiet_runtime(os.getpid()),
        **options,
    )
    waiting: asyncio.Queue[client.WorkflowHistory | None] = asyncio.Queue()

    async def histories() -> AsyncIterator[client.WorkflowHistory]:
        while history := await waiting.get():
            yield history

    async with replayer.workflow_replay_iterator(histories()) as results:

        async def replay(history: client.WorkflowHistory) -> Exception | None:
            waiting.put_nowait(history)
            failure = (await anext(results)).replay_failure
            if failure and (renamed := with_present_names(history, app.registry)):
                return await replay(renamed)
            return failure

        yield replay
        waiting.put_nowait(None)
        await anext(results, None)


@functools.cache
def _quiet_runtime(pid: int) -> Runtime:
    """A runtime with logging off, since its log would repeat each failure.

    It is never freed: that waits for its threads with the GIL held, which they may be waiting for.
    """
    return Runtime(telemetry=TelemetryConfig(logging=None))
