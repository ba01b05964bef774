"""A Django project, and the stores of every ORM and database. Any test may ask for these."""

import functools
import os
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import django
import pytest
from django.conf import settings
from django.core.management import call_command
from django.db import connections
from django.test import override_settings

from scripts.servers import PostgresServer
from tests.site import ledgers
from tests.site.stores import KINDS, Store

# Django must be set up before the tests import models. The servers start later, on first use.
_postgres = PostgresServer()
_sqlite = Path(tempfile.gettempdir(), f"tenuto-{uuid.uuid4().hex}.sqlite3")
_SITE = {
    "DJANGO_SETTINGS_MODULE": "tests.site.settings",
    "STORE_POSTGRES_PORT": str(_postgres.port),
    "STORE_SQLITE": str(_sqlite),
}
os.environ.update(_SITE)
django.setup()
for name in _SITE:
    del os.environ[name]


@pytest.fixture(scope="session")
def database():
    with _postgres:
        _postgres.query("CREATE DATABASE store")
        for alias in connections:
            call_command("migrate", database=alias, run_syncdb=True, verbosity=0)
        yield _postgres
        connections.close_all()
    _sqlite.unlink()


@pytest.fixture
def configure(server, database):
    """Points the project at the test's server and a queue of its own, with further settings."""
    overrides = []

    def apply(**more):
        own = {"ADDRESS": server.address, "TASK_QUEUE": queue}
        overrides.append(override_settings(TEMPORAL=own | more))
        overrides[-1].enable()

    queue = uuid.uuid4().hex
    apply()
    yield apply
    for override in reversed(overrides):
        override.disable()


@pytest.fixture
def site(project, configure):
    """The same project, for real processes."""
    queue = settings.TEMPORAL["TASK_QUEUE"]
    project.env |= _SITE | {
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "TEMPORAL_TASK_QUEUE": queue,
    }
    return project


@pytest.fixture
def make_store(request, server, database, configure):
    def make(kind, **more):
        own = {
            "address": server.address,
            "task_queue": uuid.uuid4().hex,
            "modules": "tests.site.flows",
        }
        return Store(kind, stack, request, own | more)

    with ExitStack() as stack:
        yield make


@pytest.fixture(params=KINDS)
def store(request, make_store):
    return make_store(request.param)


@pytest.fixture
def no_quick_send(monkeypatch):
    """As if the process died right after each commit."""
    monkeypatch.setattr("tenuto._features.outbox.recording.send_soon", lambda *_: None)


@pytest.fixture
def no_relay(no_quick_send, monkeypatch):
    """So that the test decides when rows move."""
    monkeypatch.setattr("tenuto._features.outbox.background.start_relays", lambda *_: [])


@pytest.fixture
def served(store, no_relay):
    with store.temporal.worker():
        yield store.temporal.client


@pytest.fixture
def with_ledger(make_store, package):
    return functools.partial(ledgers.create, make_store, package)
