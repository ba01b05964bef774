from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager

from tenuto._app.application import Application
from tenuto._base.generics import Function
from tenuto._base.problems import Problem
from tenuto._definitions.registry import Registry
from tenuto._features.limits.checking import check_fairness, check_local_calls
from tenuto._features.limits.lines import Line, line_activities
from tenuto._features.limits.rate_queues import serving_rate_queues
from tenuto._features.limits.rate_routing import RateRouting
from tenuto._worker.feature import Feature, Host, Workers


class Limits(Feature):
    run_state = RateRouting

    def check(self, app: Application) -> Iterable[Problem]:
        return check_local_calls(app.registry)

    def check_connected(self, app: Application) -> Iterable[Problem]:
        return check_fairness(app)

    def workflows(self, registry: Registry) -> list[type]:
        return [Line]

    def activities(self, host: Host) -> list[Function]:
        return [*line_activities(host.workers.app.connection.client)]

    def background(self, workers: Workers) -> AbstractAsyncContextManager[None]:
        return serving_rate_queues(workers)
