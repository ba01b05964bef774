from decimal import Decimal

import pytest
from asgiref.sync import sync_to_async
from temporalio import activity
from temporalio.client import ActivityFailureError
from temporalio.common import RetryPolicy

import tenuto
from scripts.servers import TemporalServer
from tests.helpers import Blocking


@tenuto.activity(start_to_close_timeout=10, non_retryable=ArithmeticError)
def split(amount: Decimal, ways: int = 2) -> tuple[Decimal, dict]:
    return amount / ways, dict(tenuto.current_context())


@activity.defn
def plain() -> str:
    return tenuto.idempotency_key()


@tenuto.activity(start_to_close_timeout=10, retry_policy=RetryPolicy(0.01), priority=2)
@sync_to_async
def as_people_write_it() -> int:
    if activity.info().attempt == 1:
        raise ConnectionError
    return activity.info().priority.priority_key


@pytest.fixture(params=["blocking", "async"])
def client(request, temporal):
    return temporal.client if request.param == "blocking" else Blocking(temporal.aclient)


def test_a_job_has_its_types_its_options_and_the_context(client, id):
    with tenuto.bind_context(tenant="acme"):
        handle = client.start_activity(split, Decimal(3), id=id)
    assert handle.result() == (Decimal("1.5"), {"tenant": "acme"})
    assert client.get_activity_handle(id).describe().activity_type == "split"
    assert client.execute_activity("split", Decimal(3), 3, id=id) == (1, {})
    assert client.execute_activity(plain, id=id, start_to_close_timeout=5)
    with pytest.raises(ActivityFailureError):
        client.execute_activity(split, Decimal(3), 0, id=id)


def test_numbers_for_options_and_sync_to_async_work(client, id):
    assert client.execute_activity(as_people_write_it, id=id) == 2


def test_mistakes_are_refused(client, id):
    with pytest.raises(TypeError, match="no option 'ways'. If it is an argument"):
        client.start_activity(split, Decimal(3), ways=3, id=id)
    with pytest.raises(tenuto.TenutoError, match="would ignore the start_delay"):
        client.start_activity(split, Decimal(3), id=id, start_delay=60)
    with pytest.raises(tenuto.UnknownNameError, match="Did you mean 'split'"):
        client.start_activity("splitt", id=id)
    with pytest.raises(TypeError, match="argument 1 must be"):
        client.start_activity(split, [], id=id)
    with pytest.raises(tenuto.WaitTimeoutError, match="No worker polls the task queue 'idle'"):
        client.execute_activity(split, Decimal(3), id=id, task_queue="idle", timeout=0.2)


def test_a_server_without_standalone_activities(make_temporal, id):
    with TemporalServer("--dynamic-config-value=activity.enableStandalone=false") as older:
        client = make_temporal(address=older.address).client
        with pytest.raises(tenuto.ConfigurationError, match="does not run standalone activities"):
            client.start_activity(split, Decimal(3), id=id)
