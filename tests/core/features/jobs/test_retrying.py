"""`retry` must not repeat what a job has done, nor run what nobody wants."""

import asyncio
import collections
from datetime import UTC, datetime, timedelta

import pytest
from temporalio import activity
from temporalio.client import WorkflowFailureError

import tenuto
from scripts.processes import wait_until
from tests.helpers import command, enqueue_many

keys, broken = collections.defaultdict(list), set()


@tenuto.activity(start_to_close_timeout=10, max_attempts=1)
async def charge(number: int) -> int:
    id = activity.info().workflow_id.partition("/")[0]
    keys[id, number].append(tenuto.idempotency_key())
    if (id, number) in broken:
        broken.remove((id, number))
        raise LookupError
    while number == 4 and (id, 3) in broken:  # Or both bad items could fail in one run.
        await asyncio.sleep(0.02)
    await asyncio.sleep(0.2 * (number == 4))  # It is still running when the job fails.
    return 2 * number


def fails(handle):
    with pytest.raises(WorkflowFailureError):
        handle.result(timeout=60)


@pytest.mark.parametrize(
    ("count", "bad", "options"),
    [
        (8, (3, 6), {"concurrency": 2}),
        (40, (3, 37), {"batch_size": 4, "concurrency": 3}),
        (510, (3, 505), {}),
    ],
    ids=["few", "batches", "in a child"],
)
def test_only_unfinished_items_run_again_with_their_keys(make_temporal, id, count, bad, options):
    app = make_temporal(encryption_keys={"one": "A" * 43 + "="})
    broken.update((id, number) for number in bad)
    with app.worker():
        job = charge.with_options(id=id)
        app.client.run(enqueue_many(app, job, [range(count)], options))
        for _ in bad:
            fails(app.client.get_workflow_handle(id))
            command(app, "retry", id)
        assert app.client.get_workflow_handle(id).result(timeout=60) == [*range(0, 2 * count, 2)]
    used = [keys[id, number] for number in range(count)]
    assert [number for number, each in enumerate(used) if len(each) != 1] == [*bad]
    assert len({key for each in used for key in each}) == count


def test_a_single_job_keeps_its_key(temporal, id):
    for _ in range(2):
        broken.add((id, 1))
        if keys[id, 1]:
            command(temporal, "retry", id)
        else:
            temporal.client.enqueue(charge.with_options(id=id), 1)
        fails(temporal.client.get_workflow_handle(id))
    temporal.client.enqueue(charge.with_options(id=id), 1).result()
    first, retried, another = keys[id, 1]
    assert first == retried != another


@pytest.mark.parametrize("option", ["start_delay", "start_at"])
def test_a_cancelled_job_is_retried_only_by_name_and_at_its_time(temporal, id, option):
    month = timedelta(days=30)
    due = {option: month if option == "start_delay" else datetime.now(UTC) + month}
    handle = temporal.client.enqueue(charge.with_options(id=id, **due), 1)
    handle.cancel()
    query = f"WorkflowId = '{id}'"
    wait_until(lambda: "canceled" in command(temporal, "list", "--query", query))
    assert "Enqueued 0 jobs" in command(temporal, "retry", "--query", query, "--yes")
    command(temporal, "retry", id)
    handle = temporal.client.get_workflow_handle(id)

    def timers():
        started = (each.timer_started_event_attributes for each in handle.fetch_history().events)
        return [each.start_to_fire_timeout.ToTimedelta() for each in started if each.timer_id]

    assert wait_until(timers)[0].days == 29
    handle.terminate()


@tenuto.activity(start_to_close_timeout=10)
def poll() -> None:
    poll.with_options(id=activity.info().workflow_id, start_delay=3600).enqueue()


def test_a_cancelled_pollers_next_run_keeps_its_time(temporal, id):
    first = temporal.client.enqueue(poll.with_options(id=id))
    handle = temporal.client.get_workflow_handle(id)
    wait_until(lambda: handle.describe().run_id != first.run_id)
    handle.terminate()
    command(temporal, "retry", id)
    events = wait_until(lambda: handle.fetch_history().events[4:])
    handle.terminate()
    assert events[0].timer_started_event_attributes.start_to_fire_timeout.seconds > 3000
