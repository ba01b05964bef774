"""Telling the hooks of the jobs that have ended in their batch."""

import asyncio
from concurrent.futures import Executor
from contextvars import copy_context

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from tenuto._app.application import Application
from tenuto._base.generics import Function
from tenuto._features.batched.contents import GOES_ON, LAST_SAVE, TELL_HOOKS, read_job, unpack_jobs
from tenuto._features.jobs.endings import Ending, Took, logger
from tenuto._features.jobs.hooks import hooks_with
from tenuto._features.jobs.job import Hooks, JobState
from tenuto._features.jobs.names import activity_of
from tenuto._features.jobs.own_activities import ended_job
from tenuto._features.maps.batches import saved_outcomes
from tenuto._payloads.context.values import fixed_context, from_headers
from tenuto._payloads.packing import packed, unpacked
from tenuto._worker.attempt import current_attempt
from tenuto._worker.executors import left_loop, run_with_no_loop
from tenuto._worker.heartbeats import beating


def ending_activities(app: Application, threads: Executor) -> list[Function]:
    @activity.defn(name=LAST_SAVE)
    async def last_save() -> RawValue:
        info, sdk = activity.info(), app.connection.client
        handle = sdk.get_workflow_handle(str(info.workflow_id), run_id=info.workflow_run_id)
        for pending in (await handle.describe()).raw_description.pending_activities:
            for text in await sdk.data_converter.decode(pending.heartbeat_details.payloads[:1]):
                return RawValue(packed(saved_outcomes(text)))
        return RawValue(packed(()))

    @activity.defn(name=TELL_HOOKS)
    async def tell_hooks(jobs: RawValue, outcomes: RawValue) -> None:
        telling, loop = _Telling(app, jobs, outcomes), asyncio.get_running_loop()
        left_loop.set(loop)
        with beating(current_attempt.get()):
            try:
                await loop.run_in_executor(threads, copy_context().run, telling.tell_all)
            finally:
                telling.is_stopped = True
        if any(telling.untold.values()):
            activity.heartbeat(telling.untold)
            benign = ApplicationErrorCategory.BENIGN  # Each failure has been logged.
            raise ApplicationError("A hook has failed, and is tried again.", category=benign)

    return [last_save, tell_hooks]


class _Telling:
    """A hook that fails for one job still hears of the others, and of each of them once."""

    def __init__(self, app: Application, jobs: RawValue, outcomes: RawValue) -> None:
        self._app, self._hooks = app, hooks_with("ended", app)
        self._jobs, self._outcomes = unpack_jobs(jobs.payload), unpacked(outcomes.payload)
        gone = {index for index, each in enumerate(self._outcomes) if each == GOES_ON}
        ended = [index for index in range(len(self._jobs)) if index not in gone]
        saved: dict[str, list[int]] = next(iter(activity.info().heartbeat_details), {})
        self.untold: dict[str, list[int]] = {name: saved.get(name, ended) for name in self._hooks}
        self.is_stopped = False
        current_attempt.get().heartbeat_details = [self.untold]

    def tell_all(self) -> None:
        for name, hooks in self._hooks.items():
            indexes, failed = self.untold[name], list[int]()
            for done, index in enumerate(indexes, 1):
                if self.is_stopped:
                    return
                try:
                    copy_context().run(self._tell, hooks, index)
                except Exception:
                    id = self._jobs[index].workflow_id
                    logger.exception("The hook %s.ended has failed for %r", name, id)
                    failed.append(index)
                self.untold[name] = failed + indexes[done:]

    def _tell(self, hooks: Hooks, index: int) -> None:
        app, request, has_run = self._app, self._jobs[index], index < len(self._outcomes)
        job = run_with_no_loop(read_job(app.connection.client, request))
        ending = Ending(
            request.workflow_id,
            "",
            str(activity_of(request.workflow_type.name)),
            JobState.COMPLETED if has_run else JobState.CANCELLED,
            None,
            0,
            Took(int(has_run)),
            parameters=job.plan.rules.parameters,
        )
        values = ending.as_value(), RawValue(packed(job.args))
        with fixed_context(from_headers(job.headers)), app.framework.attempt_scope():
            hooks.ended(ended_job(app, *values, activity.payload_converter()))
