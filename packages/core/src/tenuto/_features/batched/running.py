"""Giving each job of a batch its first attempt. One that needs more goes on by itself."""

import asyncio
import dataclasses
import functools
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import WorkflowIdReusePolicy
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from tenuto._base.clocks import monotonic
from tenuto._base.generics import Function
from tenuto._database.deadlines import connect_with_deadline
from tenuto._database.stores import MissingTablesError, dialect_for
from tenuto._definitions.options import sdk_options
from tenuto._features.batched.contents import COMPLETED, GOES_ON, Request, read_job, unpack_jobs
from tenuto._features.jobs import names
from tenuto._features.jobs.job import JobState
from tenuto._features.jobs.plan import JobPlan
from tenuto._features.jobs.sent import SentJob
from tenuto._features.jobs.tried import Tried
from tenuto._features.maps.batches import Batch
from tenuto._features.maps.item_calls import ItemCall, ItemCalls
from tenuto._features.transactions.key_recipe import key_of
from tenuto._features.transactions.table import ResultTable
from tenuto._payloads.decoding import encrypted_header
from tenuto._payloads.packing import packed
from tenuto._worker.executors import on_the_loop
from tenuto._worker.feature import Host
from tenuto._worker.metrics import series_of
from tenuto._worker.reporting import is_retried


def batch_activity(host: Host) -> Function:
    @activity.defn(name=names.RUN_BATCH)
    async def run_jobs(jobs: RawValue, waited: float) -> RawValue:
        batch = _JobsBatch(host, unpack_jobs(jobs.payload), waited)
        try:
            return RawValue(await batch.run())
        except BaseException:
            if not batch.was_cancelled:
                raise
            return RawValue(packed(batch.outcomes))  # Its hooks must hear which have completed.

    return run_jobs


class _JobsBatch(Batch):
    def __init__(self, host: Host, jobs: list[Request], waited: float) -> None:
        self._info = info = activity.info()
        super().__init__(host, str(names.activity_of(str(info.workflow_type))), len(jobs))
        self._jobs, self._sdk, self._record = (
            jobs,
            self.app.connection.client,
            self.each.runner.record,
        )
        self._series = series_of(self.app, "job")
        self._due = monotonic() - waited - (info.started_time - info.scheduled_time).total_seconds()
        self._calls: dict[bytes, ItemCalls] = {}
        """By the header of their plan, which is mostly the same for all."""

    async def outcome_of(self, index: int) -> Payload:
        request, began = self._jobs[index], monotonic()
        try:
            job = await read_job(self._sdk, request)
            call = self._call_of(request, job)
        except Exception:  # As a job, it shows what is wrong and waits for that to be mended.
            return await on_the_loop(self._send(request, {}, Tried(self._waited)))
        if self.resume(call).tries:
            lost = ApplicationError(
                "Its worker was lost, or it never returned.", type="TimeoutError"
            )
            return await on_the_loop(self._go_on(request, job, lost, is_final=call.is_on_its_last))
        if self._needs_its_own_run(job.plan) or not (attempt := call.next_attempt()):
            return await on_the_loop(self._go_on(request, job, None, is_final=False))
        outcome = await self.attempt(call, *attempt)
        if isinstance(outcome, Exception):
            is_final = not is_retried(attempt[0], outcome)
            go_on = functools.partial(self._go_on, request, job, outcome, is_final=is_final)
            return await on_the_loop(self.save_and(go_on))
        return self._completed(began)

    def _needs_its_own_run(self, plan: JobPlan) -> bool:
        """Only that can end it as expired, or keep to a rate that a deploy has brought."""
        expires_at = plan.rules.expires_at
        has_expired = expires_at is not None and expires_at <= self.app.environment.now()
        return has_expired or self._record.behaviour.has_rate

    @property
    def _waited(self) -> timedelta:
        return timedelta(seconds=monotonic() - self._due)

    def _call_of(self, request: Request, job: SentJob) -> ItemCall:
        headers, plan = dict(job.headers), job.plan
        if (written := headers.pop(JobPlan.KEY, Payload()).data) not in self._calls:
            options = plan.over(sdk_options(self._record.options))
            self._calls[written] = ItemCalls(self.name, options, {}, self._info)
        rules = dataclasses.replace(plan.rules, key=_key(request), job=request.workflow_id)
        call = ItemCall(
            self._calls[written], request.workflow_id, job.args, headers | rules.as_headers()
        )
        call.since -= monotonic() - self._due
        return call

    def _completed(self, began: float) -> Payload:
        if self._series:
            name, ran = str(self._record.present_name), monotonic() - began
            self._series.note(name, JobState.COMPLETED, began - self._due, ran)
        return COMPLETED

    async def _go_on(
        self, request: Request, job: SentJob, error: BaseException | None, *, is_final: bool
    ) -> Payload:
        if self._record.behaviour.transactional and await asyncio.to_thread(
            self._has_committed, _key(request)
        ):
            return self._completed(monotonic())
        tried = Tried(self._waited)
        if error:
            tried = await Tried.after(self._sdk, self._waited, error, is_final=is_final)
        plan = dataclasses.replace(
            job.plan, rules=dataclasses.replace(job.plan.rules, key=_key(request))
        )
        return await self._send(request, plan.as_headers(), tried)

    def _has_committed(self, key: str) -> bool:
        """The job must not rely on that row, which is pruned with the batch."""
        store = self.app.require_databases().store(self._record.behaviour.using)
        with (
            suppress(MissingTablesError),
            self.app.framework.attempt_scope(),
            connect_with_deadline(store) as execute,
        ):
            return ResultTable(execute, dialect_for(store)).remembered(key) is not None
        return False

    async def _send(self, request: Request, headers: dict[str, Payload], tried: Tried) -> Payload:
        for name, header in (headers | tried.as_headers()).items():
            request.header.fields[name].CopyFrom(await encrypted_header(self._sdk, header))
        request.namespace = self._sdk.namespace
        # An earlier attempt of the batch may have sent it, and it may have ended since.
        request.workflow_id_reuse_policy = (
            WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE
        )
        try:
            await self._sdk.workflow_service.start_workflow_execution(request, retry=True)
        except RPCError as error:
            if error.status is not RPCStatusCode.ALREADY_EXISTS:
                raise
        return GOES_ON


def _key(request: Request) -> str:
    return key_of("", None, "tenuto-batched-v1", request.workflow_id)
