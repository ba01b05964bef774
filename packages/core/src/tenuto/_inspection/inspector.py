"""What a framework's admin pages and checks show and do."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from inspect import Signature
from typing import Literal

from temporalio.api.common.v1 import Payload
from temporalio.client import ScheduleDescription

from tenuto._api.handles import WorkflowHandle
from tenuto._api.temporal import Temporal
from tenuto._app.rpc_errors import translated
from tenuto._base.errors import WorkflowNotFoundError
from tenuto._base.problems import Problem
from tenuto._client.diagnosis import Diagnosis
from tenuto._features.jobs.names import activity_of, job_type
from tenuto._features.schedules.triggering import run_now
from tenuto._inspection import listings, manual_calls, outbox, retrying
from tenuto._inspection.finding import report_of_any
from tenuto._inspection.listings import PATIENCE, Filters
from tenuto._inspection.outbox import OutboxOverview, OutboxRequest
from tenuto._inspection.overview import Overview, overview
from tenuto._inspection.queues import Queue, queues_of
from tenuto._inspection.reports import Report, Summary
from tenuto._payloads.writing import write_json
from tenuto._worker.checks.offline import check


class Inspector:
    """An app as its operator sees it, for blocking views.

    Every failure is a `TenutoError` with a message for the operator. Reads time out after three
    seconds. `arguments` are JSON values with commas between them, or else a list of the values.
    Calls that repeat a `token` with equal arguments take effect once, as for a double click.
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
        """The names of the app's workflows, sorted."""
        return sorted(filter(None, self._app.registry.workflows_by_name))

    def job_types(self) -> list[str]:
        """The workflow types of the app's jobs, such as "job:send_mail", sorted."""
        return sorted(job_type(str(name)) for name in self._app.registry.declared)

    def attribute_names(self) -> list[str]:
        """The search attributes that the app declares, in order."""
        return sorted({key.name for key in self._app.registry.search_attributes})

    def handlers(self, workflow: str, kind: Literal["signal", "query", "update"]) -> dict[str, str]:
        """The signatures of a workflow's handlers by name, if the app defines it."""
        return {name: str(each) for name, each in (self.signatures(workflow, kind) or {}).items()}

    def signatures(
        self, workflow: str, kind: Literal["signal", "query", "update"]
    ) -> dict[str, Signature] | None:
        """`handlers` as objects, to build forms from. None if the app lacks the workflow."""
        if activity_of(workflow):
            return {}
        record = self._app.registry.workflows_by_name.get(workflow)
        if record is None:
            return None
        return {name: each.signature.sent for name, each in record.handlers[kind].items() if name}

    def overview(self) -> Overview:
        """What needs attention, and each queue's backlog and workers."""
        with self._explained():
            return self._temporal.client.run(overview(self._app))

    def queues(self) -> list[Queue]:
        """Each queue's backlog and workers alone, for an autoscaler. It needs no worker."""
        with self._explained():
            return self._temporal.client.run(queues_of(self._app))

    def workflows(
        self,
        *,
        id_prefix: str = "",
        status: str = "",
        workflow: str = "",
        attributes: Mapping[str, str] | None = None,
        page: str = "",
    ) -> tuple[list[Summary], str]:
        """A page of runs, the newest first, and the `page` that follows it, if any.

        Beside the server's statuses there is "Stuck", and the `workflow` "job:" means every job.
        """
        wanted = listings.by_key(self._app, attributes or {})
        with self._explained():
            client, filters = self._temporal.client, Filters(id_prefix, status, workflow, wanted)
            return client.run(listings.workflows(client.sdk, filters, page))

    def runs(self, workflow_id: str) -> list[Summary]:
        """The latest fifty runs that have had this id."""
        with self._explained():
            client = self._temporal.client
            return client.run(listings.runs_of(client.sdk, workflow_id))

    def summary(
        self, workflow_id: str, run_id: str | None = None, *, diagnosing: bool = False
    ) -> Summary:
        """Summarise one run, or the latest. With `diagnosing`, also say what it is stuck on."""
        with self._explained():
            client = self._temporal.client
            run = client.get_workflow_handle(workflow_id, run_id=run_id).describe(
                rpc_timeout=PATIENCE
            )
            return Summary.of(
                run, client.run(Diagnosis(client.sdk).of(run)) if diagnosing else None
            )

    def report(self, workflow_id: str, run_id: str | None = None) -> Report:
        """All that `describe` shows of one run, or of the latest."""
        with suppress(WorkflowNotFoundError):
            self.summary(workflow_id, run_id)  # Fail fast in an outage. The report may be slow.
        with self._explained():
            return self._temporal.client.run(report_of_any(self._app, workflow_id, run_id))

    def signal(
        self,
        workflow_id: str,
        run_id: str | None,
        name: str,
        arguments: str | list[object],
        *,
        token: str | None = None,
    ) -> None:
        """Send a signal, whose name and arguments are checked if the app defines the workflow."""
        with self._explained():
            handle, values = self._open(workflow_id, run_id), _values(arguments)
            with manual_calls.only_once(token, name, values):
                handle.signal(name, *values)

    def update(
        self,
        workflow_id: str,
        run_id: str | None,
        name: str,
        arguments: str | list[object],
        *,
        token: str | None = None,
    ) -> str:
        """Run an update, and return its result as JSON."""
        with self._explained():
            handle, values = self._open(workflow_id, run_id), _values(arguments)
            with manual_calls.only_once(token, name, values) as id:
                result = handle.execute_update(name, *values, id=id, timeout=3 * PATIENCE)
            return write_json(result).decode()

    def query(
        self, workflow_id: str, run_id: str | None, name: str, arguments: str | list[object]
    ) -> str:
        """Ask a query, and return its answer as JSON."""
        with self._explained():
            handle = manual_calls.typed_handle(self._app, workflow_id, run_id)
            answer = handle.query(name, *_values(arguments), timeout=3 * PATIENCE)
            return write_json(answer).decode()

    def cancel(self, workflow_id: str, run_id: str | None, reason: str) -> None:
        """Ask a workflow to stop. A run that has closed is an error."""
        with self._explained():
            self._open(workflow_id, run_id).cancel(reason=reason)

    def terminate(self, workflow_id: str, run_id: str | None, reason: str) -> None:
        """End a workflow at once."""
        with self._explained():
            self._open(workflow_id, run_id).terminate(reason=reason)

    def retry(self, workflow_id: str, run_id: str | None, *, is_one_of_many: bool = False) -> None:
        """Run a failed job again, unless that has been done since this run.

        With `is_one_of_many`, as in a bulk action, a cancelled or terminated job is refused.
        """
        statuses = retrying.FAILED if is_one_of_many else retrying.FAILED_OR_STOPPED
        shown, client = run_id or self.summary(workflow_id).run_id, self._temporal.client
        with self._explained():
            client.run(
                retrying.retry_run(
                    client.sdk, workflow_id, shown, statuses, despite_later_steps=False
                )
            )

    def schedules(self, page: str = "") -> tuple[list[ScheduleDescription], str]:
        """A page of the namespace's schedules, and the `page` that follows it, if any."""
        with self._explained():
            client = self._temporal.client
            return client.run(listings.schedules(client.sdk, page))

    def steer_schedule(self, id: str, action: Literal["pause", "resume", "run"], note: str) -> str:
        """Pause a schedule, resume it, or run it now. Returns what happened, in a sentence."""
        client = self._temporal.client
        handle = client.sdk.get_schedule_handle(id)
        with self._explained():
            if action == "run":
                return client.run(run_now(handle))
            client.run((handle.pause if action == "pause" else handle.unpause)(note=note))
        return "Paused it." if action == "pause" else "Resumed it."

    def outbox(self, limit: int) -> OutboxOverview:
        """The outbox's counts, and the first requests of each kind."""
        return outbox.overview(self._app, limit)

    def requests(self, workflow_id: str) -> list[OutboxRequest]:
        """The first requests for that id that are still in the outbox."""
        return outbox.requests_of(self._app, workflow_id)

    def unsent_input(self, workflow_id: str) -> list[Payload] | None:
        """The encoded arguments of that workflow's start, if it is still in the outbox."""
        return outbox.unsent_input(self._app, workflow_id)

    def retry_request(self, id: str) -> int:
        """Send a request again, as `outbox retry ID` does, and return how many will be sent."""
        return outbox.retry_one(self._app, id)

    def discard_request(self, id: str) -> None:
        """Discard a request, as `outbox discard ID` does."""
        outbox.discard(self._app, id)

    def _open(self, workflow_id: str, run_id: str | None) -> WorkflowHandle[object, object]:
        manual_calls.require_open(self._app, workflow_id, run_id)
        return manual_calls.typed_handle(self._app, workflow_id, run_id)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        with manual_calls.explained(), translated(self._app.connection.endpoint):
            yield


def _values(arguments: str | list[object]) -> list[object]:
    return manual_calls.parse_list(arguments) if isinstance(arguments, str) else arguments
