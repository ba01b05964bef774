"""Writing a batched job's row, which must cost its caller little more than the insert.

The SDK takes longer to build a request than the database to store it. So the first request of its
kind is kept, and the others are copies with their own id, arguments and context.
"""

import uuid
from collections.abc import Hashable, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tenuto._app.application import Application, InNamespace
from tenuto._app.connection import Connection
from tenuto._base.callers import call_site
from tenuto._base.loops import run_blocking
from tenuto._client.bridge import refuse_to_block
from tenuto._database.open_writes import is_sending_now
from tenuto._database.stores import Transaction, Within
from tenuto._features.batched.contents import Request
from tenuto._features.jobs.starts import JobStart
from tenuto._features.outbox.joining import holder_of_writes
from tenuto._features.outbox.recorder import Recorded, record, recording_client
from tenuto._features.outbox.recording import write_all
from tenuto._features.outbox.terms import Terms
from tenuto._payloads.context.values import (
    current_context,
    fixed_context,
    read_context,
    with_context,
)

_MOST_PATTERNS = 1000
_LARGEST_COPY = 65_536
_patterns: WeakKeyDictionary[Connection, dict[Hashable, Request]] = WeakKeyDictionary()


def goes_in_a_batch(job: JobStart) -> bool:
    """A client sends a plain job in its place if no rollback may undo it, or no relay send it."""
    return bool(job.batching) and not (is_sending_now.get() or isinstance(job.app, InNamespace))


def write_batched(job: JobStart, transaction: Transaction | None = None) -> None:
    """Without a transaction, it joins the caller's uncommitted writes, or commits at once."""
    refuse_to_block()
    if transaction is None and (using := holder_of_writes(job.app, "enqueue")):
        transaction = job.app.require_databases().join(*using)
    builder = _Builder(job, job.app.connection, current_context())
    _write(job, builder.copy() or run_blocking(builder.build()), call_site(), transaction)


async def awrite_batched(job: JobStart, within: Within | None = None) -> None:
    databases, site = job.app.require_databases(), call_site()
    if within is None and (using := holder_of_writes(job.app, "enqueue")):
        within = databases.ajoin(*using)
    builder = _Builder(job, job.app.connection, await read_context())
    request = builder.copy() or await builder.build()
    if within:
        await within(lambda transaction: _write(job, request, site, transaction))
    else:
        await databases.call_blocking(lambda: _write(job, request, site, None))


def _write(job: JobStart, request: Request, site: str, transaction: Transaction | None) -> None:
    job.tell_hooks(transaction)
    recorded = Recorded("start", request.workflow_id, request)
    transaction = transaction or _autocommit(job.app)
    write_all(job.app, [recorded], Terms(batching=job.batching), site, transaction)


def _autocommit(app: Application) -> Transaction:
    return app.require_databases().autocommit(is_lasting=not app.environment.is_test)


class _Builder(NamedTuple):
    job: JobStart
    connection: Connection
    context: Mapping[str, object]

    async def build(self) -> Request:
        with fixed_context(self.context):
            _, [start] = await record(
                self.job.call.send(recording_client(self.connection).start_workflow)
            )
        request: Request = start.request
        if self._may_be_copied:
            patterns = _patterns.setdefault(self.connection, {})
            if len(patterns) >= _MOST_PATTERNS:
                patterns.clear()
            pattern = Request.FromString(request.SerializeToString())
            for name in ("input", "header", "identity"):
                pattern.ClearField(name)
            patterns[self._kind] = pattern
        return request

    def copy(self) -> Request | None:
        if not (pattern := _patterns.get(self.connection, {}).get(self._kind)):
            return None
        call, sdk, request = self.job.call, self.connection.client, Request()
        request.CopyFrom(pattern)
        request.workflow_id, request.request_id = call.options["id"], str(uuid.uuid4())
        request.identity = f"{sdk.identity} outbox {request.request_id}"
        if args := call.options["args"]:
            request.input.payloads.extend(sdk.data_converter.payload_converter.to_payloads(args))
        for name, header in with_context(call.headers, self.context).items():
            request.header.fields[name].CopyFrom(header)
        return request if request.ByteSize() <= _LARGEST_COPY else None  # The SDK checks sizes.

    @property
    def _may_be_copied(self) -> bool:
        """Whether nothing of the app's has a say in each request."""
        settings, converter = self.job.app.settings, self.connection.client.data_converter
        return not (
            settings.interceptors
            or settings.plugins
            or settings.data_converter
            or converter.payload_codec
            or converter.external_storage
        )

    @property
    def _kind(self) -> Hashable:
        """All else that goes into a request."""
        settings, call = self.job.app.settings, self.job.call
        keys = filter(None, (settings.fairness_key, *settings.searchable_context))
        values = tuple(None if (v := self.context.get(key)) is None else str(v) for key in keys)
        return call.name, call.options["task_queue"], call.options.get("priority"), values
