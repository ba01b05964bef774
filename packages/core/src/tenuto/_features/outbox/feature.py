from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager

from tenuto._app.application import Application
from tenuto._base.problems import Problem
from tenuto._features.outbox.background import relaying
from tenuto._features.outbox.checking import check_tables
from tenuto._features.outbox.starts import Beginning
from tenuto._worker.feature import Feature, Workers


class Relays(Feature):
    run_state = Beginning

    def check_connected(self, app: Application) -> Iterable[Problem]:
        return check_tables(app)

    def background(self, workers: Workers) -> AbstractAsyncContextManager[None]:
        return relaying(workers.app)
