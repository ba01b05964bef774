"""Driving the outbox by hand."""

from contextlib import suppress
from unittest.mock import patch

import pytest

import tenuto
from scripts.processes import wait_until
from tenuto._features.outbox.relay import OutageError, Relay
from tenuto._features.outbox.table import OutboxTable
from tests import helpers
from tests.site.flows import Inbox
from tests.site.stores import EACH_DATABASE

on_each_database = pytest.mark.parametrize("store", EACH_DATABASE, indirect=True)


def sweep(store, through=None):
    app = tenuto.Temporal(address=through.address)._application if through else store.app
    Relay(app.connection, store.table).sweep()


def rows(store):
    return store.sql("SELECT kind, state FROM tenuto_outbox ORDER BY id")


def drain(store, through=None):
    def is_drained():
        store.sql("UPDATE tenuto_outbox SET due_ms = 0")
        with suppress(OutageError):
            sweep(store, through)
        return not store.table.counts().waiting

    wait_until(is_drained, lambda: str(store.table.waiting(5)), 20)


def send_but_die_before_deleting(store):
    with patch.object(OutboxTable, "delete", side_effect=SystemExit), pytest.raises(SystemExit):
        sweep(store)


def command(store, *words, status=0):
    return helpers.command(store.temporal, "outbox", *words, status=status)


def exists(store, id):
    with suppress(tenuto.WorkflowNotFoundError):
        return store.temporal.client.get_workflow_handle(id).describe()


def heard(store, id):
    handle = store.temporal.client.get_workflow_handle(id)
    handle.signal(Inbox.do, "finish")
    return handle.result(timeout=60)


def roll(store, id):
    before = exists(store, id).run_id
    store.temporal.client.get_workflow_handle(id).signal(Inbox.do, "roll")
    wait_until(lambda: exists(store, id).run_id != before)
