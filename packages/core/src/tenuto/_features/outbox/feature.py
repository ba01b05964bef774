from contextlib import AbstractAsyncContextManager

from tenuto._features.outbox.background import relaying
from tenuto._worker.feature import Feature, Workers


class Relays(Feature):
    def background(self, workers: Workers) -> AbstractAsyncContextManager[None]:
        return relaying(workers.app)
