"""Items and results at the edges: too many, too large, of the wrong type, or cut off."""

import itertools
import os

import pytest
from pydantic import ValidationError

import tenuto
from tests.helpers import enqueue_many

runs = []


@tenuto.activity(start_to_close_timeout=10)
def noise(size: int) -> bytes:
    runs.append(size)
    return os.urandom(size)


@tenuto.activity(start_to_close_timeout=10)
def length(text: str) -> int:
    return {"text": "many", "none": None}.get(text, len(text))


def test_too_many_items_are_refused_before_they_are_all_read(temporal):
    with pytest.raises(ValueError, match="more than 500,000 items"):
        length.enqueue_many(itertools.repeat("a", 10**6))


def test_an_item_that_no_task_could_hold_is_refused(temporal):
    with pytest.raises(tenuto.PayloadTooLargeError, match="Item 1 of length"):
        length.enqueue_many(["a", "x" * 3_000_000])


def test_with_storage_an_item_can_be_large(make_temporal, tmp_path):
    app = make_temporal(payload_storage=tmp_path)
    with app.worker():
        job = app.client.run(enqueue_many(app, length, [["x" * 3_000_000]], {}))
        assert app.client.run(job.result()) == [3_000_000]


@pytest.mark.parametrize("batch_size", [1, 3])
def test_a_result_of_the_wrong_type_is_read_as_a_single_jobs_is(temporal, batch_size):
    assert length.enqueue("none").result() is None
    assert length.enqueue_many(["a", "none"], batch_size=batch_size).result() == [1, None]

    with pytest.raises(ValidationError):
        length.enqueue("text").result()
    with pytest.raises(ValidationError, match="item 1"):
        length.enqueue_many(["a", "text", "abc"], batch_size=batch_size).result()
    job = length.enqueue_many(["a", "text", "abc"], batch_size=batch_size, return_exceptions=True)
    assert [type(each) for each in job.result()] == [int, ValidationError, int]


def test_large_results_in_one_batch_each_run_once(temporal):
    runs.clear()
    sizes = [400_000, 1_900_000, 90_000, 1_900_000]
    results = noise.enqueue_many(sizes, batch_size=4, concurrency=1).result(timeout=30)
    assert [*map(len, results)] == runs == sizes


def test_a_result_that_its_batch_has_no_room_for_fails_alone(temporal):
    job = noise.enqueue_many([90_000, 2_050_000, 1], batch_size=3, return_exceptions=True)
    first, second, third = job.result(timeout=30)
    assert (len(first), second.cause.type, len(third)) == (90_000, "PayloadTooLargeError", 1)


COMMITTED = """
    import os, sqlalchemy, tenuto, tenuto.sqlalchemy

    engine = sqlalchemy.create_engine("sqlite:///app.db", connect_args={"timeout": 30})
    temporal = tenuto.Temporal(modules="main", database=engine)

    @tenuto.activity(start_to_close_timeout=10, transactional=True, max_attempts=1)
    def post(number: int) -> int:
        session = tenuto.sqlalchemy.current_session()
        if number == 1:
            sqlalchemy.event.listen(session, "after_commit", lambda _: os._exit(9))
        if number == 3:
            os._exit(9)
        return number

    def enqueue():
        tenuto.sqlalchemy.metadata.create_all(engine)
        job = post.enqueue_many(range(5), batch_size=5, return_exceptions=True)
        print([getattr(each, "cause", each) for each in job.result(timeout=110)])
"""


@pytest.mark.once
def test_an_item_that_committed_its_only_attempt_has_its_result(project):
    project.write({"main.py": COMMITTED})
    caller = project.start("python", "-c", "import main; main.enqueue()")
    project.start("tenuto", "--app", "main:temporal", "worker", "--processes", "1")
    assert caller.wait() == 0, caller.output
    assert "[0, 1, 2, TimeoutError('The item has timed out'), 4]" in caller.output
