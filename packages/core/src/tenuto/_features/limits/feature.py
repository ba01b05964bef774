from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from tenuto._app.application import Application, current_app
from tenuto._base.generics import Function
from tenuto._base.problems import Problem
from tenuto._base.side_queues import lines_queue
from tenuto._definitions.headers import CallRules
from tenuto._features.limits.checking import check_fairness, check_local_calls
from tenuto._features.limits.holding import hold_if_paused
from tenuto._features.limits.line_activities import line_activities
from tenuto._features.limits.line_queues import LineQueues
from tenuto._features.limits.lines import Line
from tenuto._features.limits.lingering import tell_of_the_end
from tenuto._features.limits.rate_queues import pacers, serving_rate_queues
from tenuto._features.limits.rate_routing import RateRouting
from tenuto._worker.attempt import Attempt
from tenuto._worker.executors import Proceed
from tenuto._worker.feature import Feature, Host, Workers


class Limits(Feature):
    run_state = RateRouting

    def check(self, app: Application) -> Iterable[Problem]:
        return check_local_calls(app.registry)

    def check_connected(self, app: Application) -> Iterable[Problem]:
        return check_fairness(app)

    def workflows(self, app: Application) -> list[type]:
        return [Line]

    def activities(self, host: Host) -> list[Function]:
        return line_activities(host.workers)

    async def around_attempt(self, app: Application, attempt: Attempt, proceed: Proceed) -> object:
        if attempt.is_detached:
            return await proceed()
        if pacer := pacers.get((app, attempt.start.activity_type)):
            await pacer.wait_for_a_turn()
        if not attempt.start.activity_type.startswith("tenuto."):
            await hold_if_paused(app, attempt, attempt.start.activity_type)
        try:
            return await proceed()
        finally:
            # An attempt has its app once its headers have been decrypted.
            if current_app.get() and (key := CallRules.read(attempt.headers).semaphore):
                await tell_of_the_end(app.connection.client, key, attempt.start)

    @asynccontextmanager
    async def background(self, workers: Workers) -> AsyncIterator[None]:
        queue = lines_queue(workers.app.registry.home_queue)
        async with LineQueues.serving(workers, queue), serving_rate_queues(workers):
            yield
