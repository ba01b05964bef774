"""`in_tests="inline"`: a job's attempts, on the spot."""

import dataclasses
import uuid
from contextlib import ExitStack

from temporalio.api.common.v1 import Payload
from temporalio.testing import ActivityEnvironment

from tenuto._app.application import Application
from tenuto._base.errors import ConfigurationError
from tenuto._base.loops import apart
from tenuto._base.problems import refuse_errors
from tenuto._definitions.options import sdk_options
from tenuto._definitions.records import ActivityRecord
from tenuto._features.in_tests.hurrying import hurry
from tenuto._features.jobs.sent import SentJob
from tenuto._features.maps.headers import Items, Many
from tenuto._features.maps.item_calls import ItemCalls
from tenuto._features.maps.items import OWN_MAP, failed, is_failure
from tenuto._injection.lifetime import Lifetime
from tenuto._payloads.limits import DEFAULT_LIMIT
from tenuto._payloads.packing import Item
from tenuto._worker.detached import Detached
from tenuto._worker.failures import StandInError
from tenuto._worker.monitor import AttemptMonitor
from tenuto._worker.reporting import report_failure
from tenuto._worker.runner import ActivityRunner
from tenuto._worker.threads import thread_pool


def run_inline(app: Application, name: str, id: str, job: SentJob) -> list[Payload]:
    """Return the outcome of each item. Call it where the test's database connection is."""
    record = app.registry.activities_by_name.get(name)
    if record is None:
        raise ConfigurationError(f"{name} is remote, so it can't run inline. Use the test kit.")
    refuse_errors(app.wiring.problems)
    with ExitStack() as stack:
        stack.callback(setattr, app, "framework", app.framework)
        app.framework = stack.enter_context(app.framework.under_test())
        # As under the kit, it has a thread and a loop of its own, and no request around it.
        return apart(_run_items(app, record, id, job))


async def _run_items(
    app: Application, record: ActivityRecord, id: str, job: SentJob
) -> list[Payload]:
    plan, sdk, name, lifetime = job.plan, job.sdk, str(record.name), Lifetime()
    many = plan.many or Many(1, len(job.args), 1, 1, return_exceptions=False)
    items = Items(name, plan.over(sdk_options(record.options)), plan.rules, many, OWN_MAP)
    within = dataclasses.replace(
        ActivityEnvironment.default_info(), workflow_id=id, workflow_run_id=str(uuid.uuid4())
    )
    calls = ItemCalls(items, job.headers, within)
    hurry(calls.policy)
    runner = ActivityRunner(app, record, app.wiring.needs[name], {})
    monitor = AttemptMonitor(app, DEFAULT_LIMIT, report_failure, may_shrink=True)

    async def outcome_of(each: Detached, index: int, item: Item) -> Payload:
        calls.tries = 0
        failure: Exception = TimeoutError(f"{name} has run out of time.")
        while attempt := calls.next_attempt(item, index):
            try:
                return await each.run(*attempt)
            except Exception as error:
                original = error.original if isinstance(error, StandInError) else error
                if isinstance(original, AssertionError):
                    raise original from original.__cause__
                failure = error
            if calls.pause_after(attempt[0], failure) is None:
                break
        return failed(
            failure, name, index if plan.many else None, sdk.data_converter.payload_converter
        )

    outcomes: list[Payload] = []
    async with thread_pool(1, "inline", app.framework.release_thread) as threads, lifetime.on_loop:
        await runner.prepare(lifetime)
        each = Detached(runner, monitor, sdk, threads)
        for index, item in enumerate(job.items):
            outcomes.append(await outcome_of(each, index, item))
            if is_failure(outcomes[-1]) and not many.return_exceptions:
                break
    return outcomes
