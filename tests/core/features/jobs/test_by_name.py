import threading

import pytest

import tenuto
from scripts.processes import wait_until

begun, gate = [], threading.Event()


@tenuto.activity(start_to_close_timeout=30, semaphore=tenuto.Semaphore("by name"))
def double(number: int) -> int:
    begun.append(number)
    assert gate.wait(30)
    return 2 * number


def test_another_app_enqueues_by_name_under_the_declared_semaphore(temporal, make_temporal, id):
    other, queue = make_temporal(modules=[]), temporal._application.settings.task_queue
    first = other.client.enqueue("double", 1, task_queue=queue)
    wait_until(lambda: begun)
    second = other.client.enqueue("double", 2, task_queue=queue, id=id, expires=1)
    wait_until(lambda: second.state() == "expired")
    gate.set()
    assert (first.result(), second.id, begun) == (2, id, [1])
    assert temporal.client.enqueue("double", 3, start_delay="10ms").result() == 6


def test_mistakes_are_refused(temporal):
    with pytest.raises(tenuto.UnknownNameError, match=r"'double'.*pass its task_queue"):
        temporal.client.enqueue("duble", 1)
    with pytest.raises(TypeError, match="unknown option 'number'"):
        temporal.client.enqueue("other", number=1, task_queue="theirs")
    with pytest.raises(TypeError, match="can't travel in a payload"):
        temporal.client.enqueue("other", object(), task_queue="theirs")
