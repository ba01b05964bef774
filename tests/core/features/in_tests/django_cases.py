"""A Django project's own tests, with in_tests="inline". test_in_tests.py runs them."""

import threading

from django.db import transaction
from django.test import TestCase

import tenuto
from tenuto.testing import Started, started
from tenuto_django import temporal
from tests.site.store.models import Order
from tests.site.store.workflows import Mixed


@tenuto.activity(start_to_close_timeout=10, transactional=True, max_attempts=1)
def duplicate(reference: str, times: int = 1) -> int:
    Order.objects.create(reference=Order.objects.filter(reference=reference).first().reference)
    if times > 1:
        duplicate.enqueue(reference, times - 1)
    return Order.objects.count()


@tenuto.activity(start_to_close_timeout=10)
def whose_thread() -> int:
    Order.objects.create(reference="inline")
    return threading.get_ident()


@tenuto.activity(start_to_close_timeout=10)
def note_failure(job: tenuto.Job) -> None:
    Order.objects.create(reference=f"{job.error.partition(':')[0]} {job.arguments['reference']}")


class Cases(TestCase):
    @classmethod
    def setUpTestData(cls):
        Order.objects.create(reference="a")
        temporal.client.start_workflow(Mixed.run, id="of the class")

    def test_a_job_sees_the_tests_rows(self):
        assert started() == []
        assert duplicate.enqueue("a").result() == 2

    def test_it_waits_for_the_apps_own_commit(self):
        with transaction.atomic():
            duplicate.enqueue("a")
            transaction.set_rollback(True)
        with transaction.atomic():
            duplicate.enqueue("a")
            assert Order.objects.count() == 1
        assert (Order.objects.count(), len(started())) == (2, 1)

    def test_a_job_can_enqueue(self):
        duplicate.enqueue("a", 3)
        assert (Order.objects.count(), len(started())) == (4, 3)

    async def test_async(self):
        assert await (await duplicate.aenqueue("a")).result() == 2

    def test_a_def_job_runs_on_this_thread_and_its_queries_count(self):
        with self.assertNumQueries(1):
            assert whose_thread.enqueue().result() == threading.get_ident()
        assert Order.objects.filter(reference="inline").exists()

    def test_the_options_are_kept_as_they_were_given(self):
        with transaction.atomic():
            handle = whose_thread.with_options(id="a", start_delay="5m").enqueue()
            assert handle.state() == "unsent"
        temporal.client.start_workflow(Mixed.run, id="b", run_timeout=60)
        given = [{"id": "a", "start_delay": "5m"}, {"run_timeout": 60}]
        assert [each.options for each in started()] == given
        assert (started()[0], handle.state()) == (Started("whose_thread", "a", []), "completed")

    def test_on_failure_runs_too(self):
        duplicate.with_options(on_failure=note_failure).enqueue("absent")
        assert Order.objects.filter(reference="AttributeError absent").exists()
