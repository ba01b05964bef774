"""A Django project's own tests. test_kit.py runs them, under pytest-django and `manage.py test`."""

import pytest
from django.db import transaction
from django.test import TestCase, TransactionTestCase

import tenuto
from tenuto.testing import Started, TemporalTestMixin
from tenuto_django import temporal
from tests.site.store.models import Order
from tests.site.store.workflows import Mixed


def check_rows_and_outbox(env):
    Order.objects.create(reference="the test's")
    with transaction.atomic():
        temporal.outbox().start_workflow(Mixed.run, id="kept")
    with transaction.atomic():
        temporal.outbox().start_workflow(Mixed.run, id="rolled back")
        transaction.set_rollback(True)
    assert env.started == [Started("Mixed", "kept", [])]
    handle = env.client.get_workflow_handle("kept")
    for _ in range(20):  # While the activities run.
        with transaction.atomic():
            Order.objects.create(reference="meanwhile")
    assert handle.result() == [True] * 12
    references = list(Order.objects.values_list("reference", flat=True))
    assert {name: references.count(name) for name in references} == {
        "the test's": 1,
        "meanwhile": 20,
        "copy": 12,
    }


@pytest.mark.parametrize(
    "marker",
    [pytest.param(0, marks=pytest.mark.django_db(transaction=each)) for each in (False, True)],
)
def test_by_marker(temporal_env, marker):
    check_rows_and_outbox(temporal_env)


def test_by_fixture(temporal_env, db):
    check_rows_and_outbox(temporal_env)


def test_the_test_client(temporal_env, db, client):
    assert client.get("/look").json()["seen"][0]["word"] == "Monday"


@pytest.mark.xfail(raises=tenuto.ConfigurationError, strict=True, reason="needs transactional_db")
def test_waiting_inside_a_transaction(temporal_env, db):
    with transaction.atomic():
        temporal.client.execute_workflow(Mixed.run, id="stuck", timeout=None)


class InATransaction(TemporalTestMixin, TestCase):
    def test_rows_and_outbox(self):
        check_rows_and_outbox(self.temporal_env)


class WithCommits(TransactionTestCase, TemporalTestMixin):
    def setUp(self):  # With no super(), and with the mixin last.
        assert self.temporal_env.started == []

    def test_rows_and_outbox(self):
        check_rows_and_outbox(self.temporal_env)
