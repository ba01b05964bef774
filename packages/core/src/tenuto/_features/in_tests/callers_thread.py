"""The test's own thread as the one on which an inline `def` job runs."""

import queue
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, Future
from typing import Any

from tenuto._base.generics import T
from tenuto._base.loops import on_a_new_thread


class CallersThread(Executor):
    def __init__(self) -> None:
        self._work: queue.SimpleQueue[tuple[Future[Any], Callable[[], object]] | None]
        self._work = queue.SimpleQueue()

    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        outcome = Future[T]()
        self._work.put((outcome, lambda: work(*args, **kwargs)))
        return outcome

    def serve(self, coroutine: Coroutine[object, object, T]) -> T:
        """Run the coroutine on a loop of its own, with no request around it, and do its work."""
        whole = on_a_new_thread(coroutine)
        whole.add_done_callback(lambda _: self._work.put(None))
        while submitted := self._work.get():
            outcome, work = submitted
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)
        return whole.result()
