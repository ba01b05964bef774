import asyncio
import logging
from datetime import timedelta

import pytest
import sentry_sdk
from sentry_sdk.transport import Transport
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy

import tenuto
from scripts.processes import wait_until
from tenuto.sentry import TenutoIntegration

THRICE = RetryPolicy(timedelta(milliseconds=10), maximum_attempts=3)


@tenuto.activity(start_to_close_timeout=5, retry_policy=THRICE)
def flaky(failures: int) -> None:
    sentry_sdk.set_tag(f"set_by_{activity.info().attempt}", "yes")
    if activity.info().attempt <= failures:
        raise LookupError("no such order")


@tenuto.activity(start_to_close_timeout=0.2, retry_policy=THRICE)
async def slow() -> None:
    await asyncio.Event().wait()


@workflow.defn
class Calling:
    @workflow.run
    async def run(self, how: str, failures: int = 0) -> None:
        if how == "stuck":
            raise ZeroDivisionError
        if how == "out of time":
            endless = {"retry_policy": RetryPolicy(timedelta(milliseconds=50))}
            await flaky.with_options(schedule_to_close_timeout=1, **endless).execute(1000)
        await (slow.execute() if how == "slow" else flaky.execute(failures))


@pytest.fixture
def events(request):
    events = []

    class Keeping(Transport):
        def capture_envelope(self, envelope):
            events.extend(filter(None, [envelope.get_event()]))

    integration = TenutoIntegration(**getattr(request, "param", {}))
    options = {"auto_enabling_integrations": False, "transport": Keeping}
    sentry_sdk.init("http://key@127.0.0.1/1", integrations=[integration], **options)
    yield events
    sentry_sdk.get_client().close()
    sentry_sdk.get_global_scope().set_client(None)


def kinds(events):
    return [event["exception"]["values"][-1]["type"] for event in events]


def test_a_call_that_recovers_sends_nothing(temporal, events, id):
    temporal.client.execute_workflow(Calling.run, "", 2, id=id)
    assert events == []


@pytest.mark.parametrize("events", [{"retried_attempts": True}], indirect=True)
def test_unless_retried_attempts_are_asked_for(temporal, events, id):
    temporal.client.execute_workflow(Calling.run, "", 2, id=id)
    assert [event["tags"]["attempt"] for event in events] == ["1", "2"]


def test_the_last_attempt_sends_one_event_from_its_own_scope(temporal, events, id):
    with tenuto.bind_context(tenant="acme"), pytest.raises(WorkflowFailureError):
        temporal.client.execute_workflow(Calling.run, "", 3, id=id)
    assert kinds(events) == ["LookupError"]
    tags = events[0]["tags"]
    assert (tags["workflow_id"], tags["activity_type"], tags["tenant"]) == (id, "flaky", "acme")
    assert [name for name in tags if name.startswith("set_by")] == ["set_by_3"]


@pytest.mark.parametrize("how", ["slow", "out of time"])
def test_a_timeout_that_ends_the_call_sends_one(temporal, events, id, how):
    with pytest.raises(WorkflowFailureError):
        temporal.client.execute_workflow(Calling.run, how, id=id)
    assert kinds(events) == ["TimeoutError"]
    assert events[0]["tags"]["workflow_id"] == id


def test_a_stuck_workflow_sends_one(temporal, events, id):
    handle = temporal.client.start_workflow(Calling.run, "stuck", id=id)
    wait_until(lambda: handle.describe().raw_description.pending_workflow_task.attempt > 2)
    handle.terminate()
    assert kinds(events) == ["ZeroDivisionError"]


def fail(temporal, id, **context):
    with tenuto.bind_context(**context), pytest.raises(WorkflowFailureError):
        temporal.client.enqueue(leaky.with_options(id=id), "4242-" + "card").result()


@tenuto.activity(start_to_close_timeout=5, max_attempts=1)
def leaky(card: str) -> None:
    logging.getLogger("shop").warning("Charging %s", card)
    logging.getLogger("shop").error("Can't charge %s", card)
    raise LookupError(card)


def test_sentrys_denylist_covers_the_context(temporal, events, id):
    secret = id[::-1]
    fail(temporal, id, Token=secret, account={"password": secret, "name": "ada"})
    assert (events[-1]["tags"]["Token"], secret in str(events)) == ("[Filtered]", False)
    assert "ada" in events[-1]["tags"]["account"]


def test_with_keys_no_content_of_a_payload_is_sent(make_temporal, events, id):
    temporal = make_temporal(encryption_keys={"one": "A" * 43 + "="})
    with temporal.worker():
        fail(temporal, id, email="ada" + "@example.com")
    assert (kinds(events[-1:]), events[-1]["tags"]["workflow_id"]) == (["LookupError"], id)
    assert [each for each in ("4242-card", "ada@example") if each in str(events)] == []


def test_a_call_that_is_retried_without_end_sends_one(temporal, events, id):
    endless = RetryPolicy(timedelta(milliseconds=10), backoff_coefficient=1)
    temporal.client.enqueue(flaky.with_options(retry_policy=endless), 12).result()
    assert [event["tags"]["attempt"] for event in events] == ["5"]
