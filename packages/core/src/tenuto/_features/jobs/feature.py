from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from temporalio.client import Client
from temporalio.service import ServiceClient

from tenuto._app.application import Application
from tenuto._base.clocks import monotonic
from tenuto._base.generics import Function
from tenuto._base.problems import Problem
from tenuto._definitions.binding import Binding
from tenuto._definitions.headers import CallRules
from tenuto._definitions.records import ActivityRecord
from tenuto._features.jobs import names
from tenuto._features.jobs.deadlines import refusal_of
from tenuto._features.jobs.endings import JobEnding, Took
from tenuto._features.jobs.ids import make_way
from tenuto._features.jobs.listeners import Listeners, check_listeners
from tenuto._features.jobs.own_activities import JobBinding, own_activities
from tenuto._features.jobs.resending import send_once
from tenuto._features.jobs.tried import Tried, repeat_the_failure
from tenuto._features.jobs.workflow import job_class
from tenuto._sdk.service import Rpc
from tenuto._worker.attempt import Attempt
from tenuto._worker.executors import Executor, Proceed
from tenuto._worker.feature import Feature, Host


class Jobs(Feature):
    def check(self, app: Application) -> Iterable[Problem]:
        return check_listeners(app)

    def workflows(self, app: Application) -> list[type]:
        listeners = Listeners.of(app)
        return [JobEnding, *(job_class(each, listeners) for each in app.registry.declared.values())]

    def activities(self, host: Host) -> list[Function]:
        return [] if host.runs_the_app else own_activities(host.workers.app, host.threads)

    def binding(self, app: Application, record: ActivityRecord, rules: CallRules) -> Binding | None:
        return JobBinding(record.signature, app=app) if rules.is_about_a_job else None

    async def around_attempt(self, app: Application, attempt: Attempt, proceed: Proceed) -> object:
        start, began = attempt.start, monotonic()
        if Tried.KEY in start.header_fields:
            await repeat_the_failure(app.connection.client, attempt)
        result = await proceed()
        is_its_jobs = start.workflow_type == names.job_type(start.activity_type)
        if is_its_jobs and attempt.payload and attempt.payload.ByteSize() < attempt.size_limit / 2:
            took = Took(start.attempt, round(monotonic() - began, 4))
            attempt.payload.metadata[names.TOOK] = took.as_value().payload.data
        return result

    async def within_scope(
        self,
        app: Application,
        record: ActivityRecord,
        attempt: Attempt,
        executor: Executor,
        proceed: Proceed,
    ) -> object:
        """This comes after a transactional call's claim, so one that has committed completes."""
        if refusal := refusal_of(app, attempt):
            raise refusal
        return await proceed()

    async def around_call(
        self, rpc: Rpc, send: Callable[[], Awaitable[Any]], sdk: Client, live: ServiceClient
    ) -> Any:
        """Send a job's start once, and again if it has met a job that will never run."""
        request: Any = rpc.request
        name = request.workflow_type.name if hasattr(request, "workflow_type") else ""
        if not names.activity_of(name):
            return await send()
        while not (response := await send_once(rpc, send, sdk)).started:
            id, memo = request.workflow_id, request.memo.fields
            if not await make_way(sdk, name, memo, id, response.run_id):
                break
        return response
