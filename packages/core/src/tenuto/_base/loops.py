"""Running the async client from blocking code.

The loop runs on the calling thread, which is quicker than a hop to a shared one.
"""

import asyncio
import atexit
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from temporalio import workflow

from tenuto._base.clocks import new_loop, run_on_a_new_loop
from tenuto._base.errors import TenutoError

T = TypeVar("T")

_MOST_IDLE_LOOPS = 32
_MOST_WAITING_GREENLETS = 1000
# Idle loops by process id. A child neither uses nor closes its parent's: they share one epoll.
_idle_loops: dict[int, list[asyncio.AbstractEventLoop]] = {}


def refuse_in_workflow() -> None:
    if workflow.in_workflow():
        raise TenutoError(
            "A workflow can't use a client. Use workflow.start_child_workflow or "
            "workflow.get_external_workflow_handle, or make the call in an activity."
        )


def is_on_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def refuse_on_loop(instead: str) -> None:
    if is_on_loop():
        refuse_in_workflow()
        raise TenutoError(f"This call would block the running event loop. Use {instead}.")


def is_patched_by_gevent(module: str) -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return bool(monkey and monkey.is_module_patched(module))


def run_despite_exits(loop: asyncio.AbstractEventLoop, main: asyncio.Future[T]) -> T:
    """Run `main` to completion, so that `sys.exit` in a task fails that task and not the loop."""
    while not main.done():
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_until_complete(main)
    return main.result()


def apart(coroutine: Coroutine[object, object, T]) -> T:
    """Run a coroutine on a thread of its own, so that a test may have a running loop."""
    return on_a_new_thread(coroutine).result()


def on_a_new_thread(coroutine: Coroutine[object, object, T]) -> Future[T]:
    thread = ThreadPoolExecutor(1)
    try:
        return thread.submit(run_on_a_new_loop, coroutine)
    finally:
        thread.shutdown(wait=False)


def run_blocking(coroutine: Coroutine[object, object, T]) -> T:
    if is_patched_by_gevent("socket"):
        return _run_beside_greenlets(coroutine)
    idle = _idle_loops.setdefault(os.getpid(), [])
    try:
        loop = idle.pop()
    except IndexError:
        loop = new_loop()
    task = loop.create_task(coroutine)
    try:
        return loop.run_until_complete(task)
    finally:
        if not task.done():  # Interrupted, as by Ctrl-C or an activity's cancellation.
            task.cancel()
            loop.run_until_complete(asyncio.wait([task]))
        if len(idle) < _MOST_IDLE_LOOPS:
            idle.append(loop)
        else:
            loop.close()


def _run_beside_greenlets(coroutine: Coroutine[object, object, T]) -> T:
    """Run on a real thread: every greenlet would see a loop on gevent's, which Django refuses."""
    context = contextvars.copy_context()

    def outcome() -> tuple[object, BaseException | None]:
        try:
            return context.run(run_on_a_new_loop, coroutine), None
        except BaseException as error:  # gevent would print what leaves its thread.
            return None, error

    result, error = _real_threads(os.getpid(), sys.modules["gevent"].get_hub()).apply(outcome)
    if error:
        raise error
    return result  # type: ignore[no-any-return]


@functools.cache
def _real_threads(pid: int, hub: Any) -> Any:
    from gevent.threadpool import ThreadPool

    return ThreadPool(_MOST_WAITING_GREENLETS, hub)


@atexit.register
def _close_idle_loops() -> None:
    for loop in _idle_loops.pop(os.getpid(), ()):
        loop.close()


def in_the_background(coroutine: Coroutine[object, object, T]) -> Future[T]:
    """Run a coroutine on a real thread of its own, so that it outlasts the caller's loop."""
    outcome, context = Future[T](), contextvars.copy_context()

    def run() -> None:
        try:
            outcome.set_result(context.run(run_on_a_new_loop, coroutine))
        except Exception as error:
            outcome.set_exception(error)

    if is_patched_by_gevent("threading"):
        sys.modules["gevent.monkey"].get_original("_thread", "start_new_thread")(run, ())
    else:
        threading.Thread(target=run, name="tenuto-call", daemon=True).start()
    return outcome
