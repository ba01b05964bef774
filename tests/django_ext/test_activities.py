import pytest
from django.db import connections
from django.utils.translation import gettext_lazy
from temporalio import workflow

from scripts.processes import wait_until
from tests.helpers import logged
from tests.site.store.models import Order, Size
from tests.site.store.workflows import Careless, Label, Repeat


def backends(database):
    return {
        pid for (pid,) in database.query("SELECT pid FROM pg_stat_activity WHERE datname = 'store'")
    }


def test_after_the_database_restarts_the_first_attempt_succeeds(configure, temporal, database, id):
    configure(CONCURRENCY=1)
    with temporal.worker():
        [first] = temporal.client.execute_workflow(Repeat.run, "save", id=id)
        connections.close_all()
        database.restart()
        [second] = temporal.client.execute_workflow(Repeat.run, "save", id=id)
        database.query(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'store'"
        )
        [third] = temporal.client.execute_workflow(Repeat.run, "save", id=id)
    assert len({first, second, third}) == 3
    assert Order.objects.filter(reference=id).count() == 3


def test_hundreds_of_activities_stay_within_concurrency(configure, temporal, database, id):
    configure(CONCURRENCY=4)
    with temporal.worker():
        handles = [
            temporal.client.start_workflow(Repeat.run, "save", 10, id=f"{id}-{n}")
            for n in range(40)
        ]
        used = {pid for handle in handles for pid in handle.result(timeout=240)}
    assert Order.objects.filter(reference__startswith=id).count() == 400
    assert len(used) <= 4 + 4, "every connection that was ever opened"
    wait_until(lambda: not used & backends(database), "the connections to close with the worker")


def test_async_activities_use_the_orm_side_by_side(temporal, worker, database, id):
    used = set(temporal.client.execute_workflow(Repeat.run, "meet", 8, id=id))
    assert len(used) == 8
    wait_until(lambda: not used & backends(database), "the connections to close")


def test_lazy_strings_and_choices(temporal, worker, id):
    assert (
        temporal.client.execute_workflow(Label.run, gettext_lazy("Monday"), Size.LARGE, id=id)
        == "Monday Large"
    )


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (Order(pk=1), "Order row can't travel .* Pass its pk"),
        ({"nested": [Order(pk=1)]}, "Pass its pk"),
        (Order.objects.all(), "QuerySet can't travel .* Pass list"),
    ],
    ids=["row", "nested", "queryset"],
)
def test_rows_are_refused(temporal, id, value, advice):
    with pytest.raises(TypeError, match=advice):
        temporal.client.start_workflow(Label.run, value, Size.LARGE, id=id)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("query", "`Order.objects.count()`"),
        ("async query", "`await Order.objects.acount()`"),
        *[
            (
                form,
                "django.utils.timezone.now() in a workflow would break replay. Use workflow.now()",
            )
            for form in ("timezone", "now", "dotted")
        ],
    ],
)
def test_the_clock_and_the_orm_are_refused_in_a_workflow(
    temporal, worker, id, caplog, mistake, message
):
    temporal.client.start_workflow(Careless.run, mistake, id=id)
    error = logged(caplog, id).exc_info[1]
    assert isinstance(error, workflow.NondeterminismError)
    assert message in str(error)
    assert "an activity" in str(error)
