from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError

import tenuto
from tenuto.testing import Started

ran = []


@tenuto.activity(start_to_close_timeout=10, process=True)
def index(text: str, *, weight: int = 1) -> str:
    ran.append(text)
    return text * weight


@tenuto.activity(start_to_close_timeout=10, retry_on=ConnectionError, max_attempts=4)
def flaky(number: int) -> int:
    if activity.info().attempt < 4:
        raise ConnectionError
    return number


@tenuto.activity(start_to_close_timeout=10, rate_limit="1/h")
async def scarce() -> int:
    return 1


@workflow.defn
class Holding:
    @workflow.run
    async def run(self, days: int) -> None:
        async with tenuto.Semaphore("room"):
            await index.execute(f"{days} days")
            await workflow.sleep(timedelta(days=days))


@pytest.fixture
def temporal_app(make_temporal):
    ran.clear()
    return make_temporal()


def test_advance_runs_a_delayed_job_and_started_lists_it(temporal_env):
    handle = index.with_options(start_delay=timedelta(days=2)).enqueue("a", weight=2)
    assert temporal_env.started == [Started("index", handle.id, ["a", 2])]
    temporal_env.advance(timedelta(days=1))
    assert ran == []
    temporal_env.advance(timedelta(days=1))
    assert (ran, handle.result()) == (["a"], "aa")


def test_debounce_waits_for_quiet_but_no_longer_than_max_wait(temporal_env):
    job = index.with_options(id="one", debounce=60, max_wait=200)
    for text in "abcd":
        job.enqueue(text)
        temporal_env.advance(45)
    assert ran == []
    job.enqueue("e")
    temporal_env.advance(25)
    assert ran == ["e"]
    job.enqueue("f")
    temporal_env.advance(61)
    assert ran == ["e", "f"]


def test_what_retry_on_names_is_expected_and_retried_at_once(temporal_env):
    assert flaky.enqueue(1).result(timeout=5) == 1
    many = flaky.enqueue_many([1, 2], batch_size=2)
    assert many.result(timeout=5) == [1, 2]
    assert temporal_env.started[-1] == Started("flaky", many.id, [[1, 2]])


def test_mocks_take_keywords_and_items_and_have_no_rate(temporal_env):
    mock = temporal_env.mock(index, return_value="mocked")
    temporal_env.mock(scarce, return_value=2)
    assert index.enqueue("a", weight=3).result() == "mocked"
    mock.assert_called_once_with("a", weight=3)
    assert index.enqueue_many(["b", "c"], batch_size=2).result() == ["mocked"] * 2
    assert [scarce.enqueue().result(timeout=10) for _ in range(4)] == [2] * 4


def test_advance_works_with_a_semaphore(temporal_env):
    handles = []
    for days in (30, 20, 10):
        handles.append(temporal_env.client.start_workflow(Holding.run, days, id=str(days)))
        temporal_env.advance()
    temporal_env.advance(timedelta(days=29))
    assert ran == ["30 days"]
    temporal_env.advance(timedelta(days=2))
    assert ran == ["30 days", "20 days"]
    handles[1].terminate()
    temporal_env.advance(30)
    assert ran == ["30 days", "20 days", "10 days"]
    assert [each.id for each in temporal_env.started] == ["30", "20", "10"]


def test_a_waiter_outlasts_its_line(temporal_env):
    for id in "ab":
        temporal_env.client.start_workflow(Holding.run, 1, id=id)
        temporal_env.advance()
    temporal_env.client.get_workflow_handle("tenuto-semaphore:room").terminate()
    temporal_env.advance(timedelta(minutes=6))
    assert len(ran) == 2


def test_a_debounced_job_under_a_semaphore_runs_once_with_the_last_call(temporal_env):
    temporal_env.client.start_workflow(Holding.run, 1, id="first")
    temporal_env.advance()
    job = index.with_options(id="one", debounce=600, semaphore=tenuto.Semaphore("room"))
    job.enqueue("a")
    temporal_env.advance(timedelta(hours=23, minutes=55))
    job.enqueue("b")
    temporal_env.advance(timedelta(minutes=8))
    assert ran == ["1 days"]
    temporal_env.advance(timedelta(minutes=3))
    assert ran == ["1 days", "b"]


def test_large_debounced_calls_dont_fill_a_history(temporal_env):
    job = index.with_options(id="one", debounce=60)
    for letter in "abcdefghij":
        handle = job.enqueue(letter * 1_000_000, weight=0)
        temporal_env.advance()
    assert handle.describe().raw_info.history_size_bytes < 7_000_000
    temporal_env.advance(61)
    assert [text[0] for text in ran] == ["j"]


polls = []


@tenuto.activity(start_to_close_timeout=10)
def poll(number: int) -> None:
    polls.append(number)
    if number < 3:
        poll.with_options(id="poller", start_delay="1h").enqueue(number + 1)


def test_a_job_that_enqueues_itself_under_its_id_runs_again(temporal_env):
    poll.with_options(id="poller").enqueue(1)
    temporal_env.advance("59m")
    assert polls == [1]
    temporal_env.advance("200m")
    assert polls == [1, 2, 3]


def test_a_kept_failure_is_nothing_that_the_test_has_started(temporal_env):
    temporal_env.mock(scarce, side_effect=OSError)
    with pytest.raises(WorkflowFailureError):
        scarce.with_options(id="failing", max_attempts=1).enqueue().result()
    temporal_env.advance(timedelta(days=31))
    assert [each.id for each in temporal_env.started] == ["failing"]
