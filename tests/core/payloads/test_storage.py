import base64
import json
import os

import pytest
from django.test import override_settings
from google.protobuf import json_format
from temporalio import workflow
from temporalio.api.common.v1 import Payloads
from temporalio.client import WorkflowFailureError

import tenuto
import tenuto_django
from tenuto import ext
from tenuto._payloads import storage
from tests.core.features.outbox.outboxes import drain, heard
from tests.helpers import command, replay
from tests.site.flows import Inbox

# A busy machine can take longer over 50 MB than the two seconds that the SDK allows a task.
UNHURRIED = {"debug_mode": True}
KEYS = {"one": base64.b64encode(bytes(32)).decode()}
MIB = 1024 * 1024


@tenuto.activity(start_to_close_timeout=60)
def render(size: int) -> str:
    return "SECRET".ljust(size, "x")


@workflow.defn
class Export:
    @workflow.run
    async def run(self, size: int) -> str:
        return await render.execute(size)


def objects(root):
    return sorted(root.glob("tenuto/*/*"))


def last_payloads(handle):
    return handle.fetch_history().events[-1].workflow_execution_completed_event_attributes.result


def decode(temporal, payloads):
    reply = ext.CodecEndpoint(temporal).convert(
        "decode", json_format.MessageToJson(payloads).encode()
    )
    return reply.status, reply.body


@pytest.mark.parametrize(
    ("size", "keys"), [pytest.param(50 * MIB, KEYS, marks=pytest.mark.once), (3 * MIB, None)]
)
def test_a_large_result_reaches_the_client_and_every_tool(make_temporal, tmp_path, id, size, keys):
    temporal = make_temporal(
        payload_storage=tmp_path, encryption_keys=keys, worker_options=UNHURRIED
    )
    with temporal.worker():
        handle = temporal.client.start_workflow(Export.run, size, id=id)
        assert handle.result(timeout=60) == render(size)
        stored = objects(tmp_path)
        assert handle.progress() is None
    assert len(handle.fetch_history().to_json()) < 20_000
    assert all((b"SECRET" in each.read_bytes()) != bool(keys) for each in stored)
    assert json.loads(command(temporal, "describe", id, "--json"))["result"] == render(size)
    assert len(command(temporal, "describe", id)) < 20_000
    replay(temporal, id)
    assert objects(tmp_path) == stored
    status, body = decode(temporal, last_payloads(handle))
    assert (status, len(json_format.Parse(body, Payloads()).payloads[0].data)) == (200, size + 2)


@pytest.mark.parametrize(
    ("kind", "size"),
    [pytest.param("django-postgres", 50, marks=pytest.mark.once), ("async-sqlite", 3)],
)
def test_a_large_argument_goes_through_the_outbox(make_store, no_relay, tmp_path, id, kind, size):
    store = make_store(kind, payload_storage=str(tmp_path), worker_options=UNHURRIED)
    word = "x" * size * MIB
    with store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, [word], id=id)
    assert store.sql("SELECT length(request) < 2000 FROM tenuto_outbox") == [(True,)]
    drain(store)
    with store.temporal.worker():
        assert heard(store, id) == [word]


def test_a_missing_altered_or_foreign_object_is_a_clear_error(make_temporal, tmp_path, id):
    temporal = make_temporal(payload_storage=tmp_path / "store")
    with temporal.worker():
        handle = temporal.client.start_workflow(Export.run, MIB, id=id)
        handle.result()
    with pytest.raises(tenuto.ConfigurationError, match="payload_storage is not set"):
        make_temporal().client.get_workflow_handle(id).result()
    (tmp_path / "outside").write_text("SECRET")
    reference = last_payloads(handle)
    name = json.loads(reference.payloads[0].data)["claimData"]["name"]
    for other in ("../outside", str(tmp_path / "outside"), f"{name}/../../../../outside"):
        forged = Payloads(payloads=reference.payloads)
        forged.payloads[0].data = forged.payloads[0].data.replace(name.encode(), other.encode())
        status, body = decode(temporal, forged)
        assert (status, b"is not the name of a stored payload" in body) == (422, True)
    path = tmp_path / "store" / name
    for damage, words in ((lambda: path.write_text("x"), "altered"), (path.unlink, "missing")):
        damage()
        with pytest.raises(tenuto.ConfigurationError, match=f"{name} (has been|is) {words}"):
            handle.result()
        assert words in command(temporal, "describe", id)


def test_past_the_limit_an_activity_fails_for_good(make_temporal, tmp_path, id, monkeypatch):
    monkeypatch.setattr(storage, "MOST_BYTES", MIB)
    temporal = make_temporal(payload_storage=tmp_path)
    with temporal.worker(), pytest.raises(WorkflowFailureError) as raised:
        temporal.client.execute_workflow(Export.run, 2 * MIB, id=id)
    assert raised.value.cause.cause.type == "PayloadTooLargeError"
    with pytest.raises(tenuto.PayloadTooLargeError):
        temporal.client.start_workflow("Any", "x" * 2 * MIB, id=id, task_queue="other")
    assert objects(tmp_path) == []


def test_it_takes_a_driver_or_one_of_djangos_storages(make_temporal, configure, tmp_path):
    driver = storage.Driver(storage.Directory(tmp_path))
    files = {"BACKEND": "django.core.files.storage.FileSystemStorage"}
    with override_settings(STORAGES={"payloads": files | {"OPTIONS": {"location": tmp_path}}}):
        configure(PAYLOAD_STORAGE="payload")
        assert "STORAGES has only payloads" in command(tenuto_django.temporal, "check", status=1)
        configure(PAYLOAD_STORAGE="payloads", MODULES=__name__)
        for temporal in (tenuto_django.temporal, make_temporal(payload_storage=driver)):
            with temporal.worker():
                assert temporal.client.enqueue(render, 3 * MIB).result() == render(3 * MIB)
    assert len(objects(tmp_path)) == 4


def modes_below(root):
    return {(each.is_dir(), each.stat().st_mode & 0o777) for each in root.rglob("*")}


@pytest.mark.parametrize(
    ("mode", "below"),
    [(0o755, (0o700, 0o600)), (0o1777, (0o700, 0o600)), (0o2770, (0o770, 0o640))],
    ids=["ordinary", "like tmp", "a group's"],
)
def test_only_the_owner_or_a_sharing_group_can_read_them(tmp_path, mode, below):
    (root := tmp_path / "store").mkdir()
    (root / "tenuto").mkdir(0o755)
    root.chmod(mode)
    storage.Directory(root).write("tenuto/2030-01-01/a", b"")
    assert modes_below(root) == {(True, below[0]), (False, below[1])}


def test_and_so_in_djangos_file_storage(configure, tmp_path, id):
    files = {"BACKEND": "django.core.files.storage.FileSystemStorage"}
    with override_settings(STORAGES={"large": files | {"OPTIONS": {"location": tmp_path}}}):
        configure(PAYLOAD_STORAGE="large")
        tenuto_django.temporal.client.start_workflow("A", "x" * MIB, id=id, task_queue=id)
    assert modes_below(tmp_path) == {(True, 0o700), (False, 0o600)}


def test_a_file_and_the_directories_that_name_it_are_synced(tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.add(os.fstat(fd).st_ino), fsync(fd)))
    storage.Directory(tmp_path).write("tenuto/2030-01-01/a", b"")
    assert synced == {each.stat().st_ino for each in (tmp_path, *tmp_path.rglob("*"))}
