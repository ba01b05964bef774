import asyncio
import collections
import os
import threading
import time
from datetime import timedelta
from decimal import Decimal

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

import tenuto
from scripts.processes import wait_until
from tests.helpers import PROMPT_BEATS, command, enqueue_many

QUICK = RetryPolicy(timedelta(milliseconds=10), 1)
began, ended, gates = collections.defaultdict(list), collections.defaultdict(list), {}


@tenuto.activity(start_to_close_timeout=10)
async def times(amount: Decimal, *, by: int = 2) -> Decimal:
    return amount * by


@tenuto.activity(start_to_close_timeout=10)
async def echo(text: str) -> str:
    return text


@tenuto.activity(start_to_close_timeout=10, max_attempts=3, retry_policy=QUICK)
def picky(key: str, number: int) -> tuple[str, dict]:
    began[key].append((number, activity.info().attempt, tenuto.idempotency_key()))
    if number == 13 or (number == 2 and activity.info().attempt == 1):
        raise ValueError(f"{number} is unlucky")
    return tenuto.idempotency_key(), dict(tenuto.current_context())


@tenuto.activity(start_to_close_timeout=60, auto_heartbeat=True, heartbeat_timeout=4)
async def wait(key: str, number: int) -> int:
    began[key].append(number)
    try:
        while number >= 3 and not gates[key].is_set():
            await asyncio.sleep(0.02)
    finally:
        ended[key].append(number)
    return number


@tenuto.activity(start_to_close_timeout=0.5, max_attempts=2, retry_policy=QUICK)
def nap(seconds: float) -> float:
    time.sleep(seconds)
    return seconds


@tenuto.activity(start_to_close_timeout=10, rate_limit="1000/s")
def limited(number: int) -> int:
    return number


@workflow.defn
class Total:
    @workflow.run
    async def run(self, count: int, batch_size: int) -> tuple[bool, int]:
        amounts = [Decimal(number) for number in range(count)]
        results = await times.map(amounts, [3] * count, batch_size=batch_size, concurrency=50)
        is_right = results == [amount * 3 for amount in amounts]
        return is_right, workflow.info().get_current_history_length()


@workflow.defn
class Waits:
    @workflow.run
    async def run(self, key: str, count: int, batch_size: int) -> list[int]:
        return await wait.map([key] * count, range(count), concurrency=2, batch_size=batch_size)


@pytest.fixture(scope="module")
def temporal(make_temporal):
    app = make_temporal(worker_options=PROMPT_BEATS)
    with app.worker():
        yield app


@pytest.mark.parametrize(
    ("count", "batch_size"), [(0, 1), (30, 1), (30, 7), (2100, 1), (20_000, 500)]
)
def test_results_come_in_order_and_the_history_stays_short(temporal, id, count, batch_size):
    is_right, events = temporal.client.execute_workflow(
        Total.run, count, batch_size, id=id, timeout=120
    )
    assert is_right
    assert events < 2500


@pytest.mark.parametrize("batch_size", [1, 4])
def test_each_item_has_its_own_key_and_its_own_attempts(temporal, id, batch_size):
    with tenuto.bind_context(tenant="acme"):
        handle = picky.enqueue_many([id] * 6, range(6), batch_size=batch_size)
    keys, contexts = zip(*handle.result(), strict=True)
    assert len(set(keys)) == 6
    assert contexts == ({"tenant": "acme"},) * 6
    assert sorted(began[id]) == sorted([*((n, 1, keys[n]) for n in range(6)), (2, 2, keys[2])])


@pytest.mark.parametrize("batch_size", [1, 3])
def test_a_failure_names_its_item_and_ends_the_rest(temporal, id, batch_size):
    numbers = [10, 11, 12, 13, *range(100, 150)]
    handle = picky.enqueue_many([id] * 54, numbers, batch_size=batch_size, concurrency=1)
    with pytest.raises(WorkflowFailureError) as failure:
        handle.result()
    assert str(failure.value.cause) == "Item 3 of picky has failed"
    assert str(failure.value.cause.cause) == "ValueError: 13 is unlucky"
    assert "Item 3 of picky" in command(temporal, "describe", handle.id)
    assert [number for number, *_ in began[id]] == [10, 11, 12, 13, 13, 13]


@pytest.mark.parametrize("batch_size", [1, 3])
def test_exceptions_can_be_returned(temporal, id, batch_size):
    options = {"batch_size": batch_size, "return_exceptions": True}
    first, second, third = picky.enqueue_many([id] * 3, [12, 13, 14], **options).result()
    assert (type(first), type(second), type(third)) == (tuple, ActivityError, tuple)
    assert isinstance(second.cause, ApplicationError)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_an_items_failure_is_encrypted(make_temporal, id, batch_size):
    app = make_temporal(encryption_keys={"one": "A" * 43 + "="})
    with app.worker():
        start = enqueue_many(app, picky, [[id], [13]], {"batch_size": batch_size})
        handle = app.client.get_workflow_handle(app.client.run(start).id)
        with pytest.raises(WorkflowFailureError) as failure:
            handle.result()
    assert str(failure.value.cause.cause) == "ValueError: 13 is unlucky"
    assert "unlucky" not in handle.fetch_history().to_json()


def test_the_timeout_of_a_batch_is_for_each_item(temporal):
    naps = [0.1] * 6 + [0.8, 0.1]
    results = nap.enqueue_many(naps, batch_size=8, return_exceptions=True).result()
    assert results[:6] + results[7:] == [0.1] * 7
    assert "timed out" in str(results[6].cause)


@pytest.mark.parametrize(("count", "batch_size"), [(20, 1), (20, 3), (600, 1)])
def test_cancelling_stops_the_running_items_and_starts_no_more(temporal, id, count, batch_size):
    gates[id] = threading.Event()
    handle = temporal.client.start_workflow(Waits.run, id, count, batch_size, id=id)
    wait_until(lambda: len(began[id]) == 5)
    if count == 20:
        wait_until(lambda: handle.progress() == tenuto.Progress(3, count, "wait"))
        assert "progress   3 of 20 wait" in command(temporal, "describe", id)
    handle.cancel()
    with pytest.raises(WorkflowFailureError):
        handle.result()
    assert handle.describe().status.name == "CANCELED"
    wait_until(lambda: len(ended[id]) == 5)
    assert len(began[id]) == 5


def test_items_and_results_that_fill_many_payloads(temporal):
    texts = [os.urandom(10_000).hex() for _ in range(300)]
    assert echo.enqueue_many(texts, batch_size=50).result(timeout=100) == texts


def test_a_repeated_id_sends_its_items_only_once(temporal, id):
    job, texts = echo.with_options(id=id, start_delay=600), [os.urandom(400_000).hex()] * 3
    handle = job.enqueue_many(texts)
    job.enqueue_many(texts)
    handle.terminate()
    assert sum(each.ByteSize() for each in handle.fetch_history().events) < 2_000_000


def test_the_async_form(temporal):
    async def run():
        return await (await echo.aenqueue_many(["a", "b"])).result(), await (
            await echo.aenqueue("c")
        ).result()

    assert asyncio.run(run()) == (["a", "b"], "c")


def test_mistakes_are_refused(temporal):
    with pytest.raises(ValueError, match="have 1 and 2 items"):
        picky.enqueue_many(["a"], [1, 2])
    with pytest.raises(TypeError, match="Item 1 of .* must be str"):
        echo.enqueue_many(["a", 2])
    with pytest.raises(TypeError, match="a list of items for each"):
        echo.enqueue_many("abc")
    with pytest.raises(ValueError, match="has a rate limit, which counts tasks"):
        limited.enqueue_many([1], batch_size=2)
    with pytest.raises(ValueError, match="concurrency must be a whole number"):
        echo.enqueue_many(["a"], concurrency=0)


KILLED = """
    import os, sqlalchemy, tenuto, tenuto.sqlalchemy
    from temporalio import activity

    engine = sqlalchemy.create_engine("sqlite:///app.db", connect_args={"timeout": 30})
    temporal = tenuto.Temporal(modules="main", database=engine)

    @tenuto.activity(start_to_close_timeout=10, transactional=True, max_attempts=2)
    def post(number: int) -> int:
        insert = sqlalchemy.text("INSERT INTO ledger VALUES (:number)")
        tenuto.sqlalchemy.current_session().execute(insert, {"number": number})
        if number == 30:
            os._exit(9)
        return number

    def enqueue():
        tenuto.sqlalchemy.metadata.create_all(engine)
        with engine.begin() as connection:
            connection.exec_driver_sql("CREATE TABLE ledger (number integer)")
        handle = post.enqueue_many(range(50), batch_size=50, return_exceptions=True)
        results = handle.result(timeout=110)
        assert [each for each in results if isinstance(each, int)] == [*range(30), *range(31, 50)]
        with engine.begin() as connection:
            written = connection.exec_driver_sql("SELECT number FROM ledger").scalars().all()
        assert written == [*range(30), *range(31, 50)], written
"""


@pytest.mark.once
def test_an_item_that_kills_its_worker_fails_alone_and_no_write_is_repeated(project):
    project.write({"main.py": KILLED})
    caller = project.start("python", "-c", "import main; main.enqueue()")
    worker = project.start("tenuto", "--app", "main:temporal", "worker", "--processes", "1")
    assert caller.wait() == 0, caller.output + worker.output
    assert "has ended with 9, and is replaced" in worker.output


ONCE = """
    import os, tenuto

    temporal = tenuto.Temporal(modules="main")

    @tenuto.activity(start_to_close_timeout=10, max_attempts=1)
    def mail(number: int) -> None:
        with open("sent", "a") as file:
            print(number, file=file)
        if number == 30 and not os.path.exists("killed"):
            open("killed", "w").close()
            os._exit(9)

    def enqueue():
        mail.enqueue_many(range(50), batch_size=50, return_exceptions=True).result(timeout=110)
"""


@pytest.mark.once
def test_a_killed_batch_repeats_no_item_that_has_one_attempt(project):
    project.write({"main.py": ONCE})
    caller = project.start("python", "-c", "import main; main.enqueue()")
    worker = project.start("tenuto", "--app", "main:temporal", "worker", "--processes", "1")
    assert caller.wait() == 0, caller.output + worker.output
    assert [*map(int, (project.root / "sent").read_text().split())] == [*range(50)]
