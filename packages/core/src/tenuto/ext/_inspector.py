"""What a framework's admin pages and checks show and do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from temporalio.api.common.v1 import Payload
from temporalio.client import ScheduleDescription

from tenuto._base.problems import Problem
from tenuto._checks import check
from tenuto._inspection import listings, manual_calls, outbox
from tenuto._inspection.listings import PATIENCE
from tenuto._inspection.reports import Report, Summary, report
from tenuto._payloads.writing import write_json
from tenuto._temporal.temporal import Temporal
from tenuto._transport.rpc_errors import translated


class Inspector:
    """An app as its operator sees it, for blocking views.

    Whatever goes wrong is a `TenutoError` in words for that person. A page would rather say that
    Temporal is down than keep them waiting, so reading gives up after three seconds. `arguments`
    are as typed: JSON values, with commas between them.
    """

    def __init__(self, temporal: Temporal) -> None:
        self._temporal = temporal
        self._app = temporal._application

    @property
    def task_queue(self) -> str:
        """The app's default queue."""
        return self._app.settings.task_queue

    def problems(self) -> list[Problem]:
        """What `check` finds without a network."""
        return check(self._app)

    def workflow_names(self) -> list[str]:
        """The app's own workflows, in order."""
        return sorted(filter(None, self._app.registry.workflows_by_name))

    def handlers(self, workflow: str, kind: Literal["signal", "query", "update"]) -> dict[str, str]:
        """The signatures of a workflow's handlers by name, if the app defines it."""
        record = self._app.registry.workflows_by_name.get(workflow)
        handlers = record.handlers[kind] if record else {}
        return {name: str(each.signature.sent) for name, each in handlers.items() if name}

    def workflows(
        self, *, id_prefix: str = "", status: str = "", workflow: str = "", page: str = ""
    ) -> tuple[list[Summary], str]:
        """A page of runs, the newest first, and the `page` that follows it, if any."""
        with self._explained():
            client = self._temporal.client
            return client.run(listings.workflows(client.sdk, id_prefix, status, workflow, page))

    def summary(self, workflow_id: str, run_id: str | None = None) -> Summary:
        """One run, or the latest."""
        with self._explained():
            handle = self._temporal.client.get_workflow_handle(workflow_id, run_id=run_id)
            return Summary.of(handle.describe(rpc_timeout=PATIENCE))

    def report(self, workflow_id: str, run_id: str | None = None) -> Report:
        """All that `describe` shows of one run, or of the latest."""
        self.summary(workflow_id, run_id)  # A long history may take its time, but an outage not.
        with self._explained():
            return self._temporal.client.run(report(self._app, workflow_id, run_id))

    def signal(self, workflow_id: str, run_id: str | None, name: str, arguments: str) -> None:
        """Send a signal, whose name and arguments are checked if the app defines the workflow."""
        with self._explained():
            handle = manual_calls.typed_handle(self._app, workflow_id, run_id)
            handle.signal(name, *manual_calls.parse_list(arguments))

    def query(self, workflow_id: str, run_id: str | None, name: str, arguments: str) -> str:
        """Ask a query, and return its answer as JSON."""
        with self._explained():
            handle = manual_calls.typed_handle(self._app, workflow_id, run_id)
            values = manual_calls.parse_list(arguments)
            return write_json(handle.query(name, *values, timeout=3 * PATIENCE)).decode()

    def cancel(self, workflow_id: str, run_id: str | None, reason: str) -> None:
        """Ask a workflow to stop. One that has closed is an error."""
        with self._explained():
            handle = self._temporal.client.get_workflow_handle(workflow_id, run_id=run_id)
            manual_calls.cancel_open(handle, reason)

    def terminate(self, workflow_id: str, run_id: str | None, reason: str) -> None:
        """End a workflow at once."""
        with self._explained():
            handle = self._temporal.client.get_workflow_handle(workflow_id, run_id=run_id)
            handle.terminate(reason=reason)

    def schedules(self, page: str = "") -> tuple[list[ScheduleDescription], str]:
        """A page of the namespace's schedules, and the `page` that follows it, if any."""
        with self._explained():
            client = self._temporal.client
            return client.run(listings.schedules(client.sdk, page))

    def steer_schedule(self, id: str, action: Literal["pause", "resume", "run"], note: str) -> None:
        """Pause a schedule, resume it, or run it now."""
        client = self._temporal.client
        handle = client.sdk.get_schedule_handle(id)
        with self._explained():
            if action == "run":
                client.run(handle.trigger())
            else:
                client.run((handle.pause if action == "pause" else handle.unpause)(note=note))

    def outbox(self, limit: int) -> outbox.OutboxOverview:
        """The outbox's counts, and the first requests of each kind."""
        return outbox.overview(self._app, limit)

    def unsent_input(self, workflow_id: str) -> list[Payload] | None:
        """The encoded arguments of that workflow's start, if it is still in the outbox."""
        return outbox.unsent_input(self._app, workflow_id)

    def retry_request(self, id: str) -> int:
        """As `outbox retry ID`. Returns how many requests will be sent again."""
        return outbox.retry_one(self._app, id)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        with manual_calls.explained(), translated(self._app.connection.endpoint):
            yield
