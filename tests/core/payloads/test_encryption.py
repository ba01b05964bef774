import base64
import zlib
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from pydantic import SecretStr
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowFailureError, WorkflowQueryFailedError
from temporalio.common import RetryPolicy
from temporalio.converter import DataConverter, PayloadCodec

import tenuto
from scripts.processes import wait_until
from tests.helpers import logged

OLD, NEW = (base64.b64encode(bytes([byte]) * 32).decode() for byte in (1, 2))


@tenuto.activity(start_to_close_timeout=20, retry_policy=RetryPolicy(maximum_attempts=1))
def charge(card: str, fail: bool = False) -> str:
    if fail:
        activity.heartbeat("SECRET-heartbeat")
        activity.wait_for_worker_shutdown_sync(15)
        raise ValueError("SECRET-failure")  # SECRET-source-line
    return f"SECRET-result {card} {tenuto.current_context().get('tenant')}"


@workflow.defn
class Pay:
    def __init__(self):
        self.notes = []

    @workflow.run
    async def run(self, card: str, again: bool = False) -> list[str]:
        receipts = [await charge.execute(card), await charge.execute_local(card)]
        await workflow.wait_condition(lambda: bool(self.notes))
        if "fail" in self.notes:
            await charge.execute(card, True)
        if again:
            receipts += await workflow.execute_child_workflow(Once.run, card)
        return receipts + self.notes

    @workflow.signal
    def note(self, text: str) -> None:
        self.notes.append(text)

    @workflow.update
    def echo(self, text: str) -> str:
        return text

    @workflow.query
    def ask(self, text: str) -> str:
        if not text:
            raise ValueError("SECRET-query-failure")
        return text


@workflow.defn
class Once:
    @workflow.run
    async def run(self, card: str) -> list[str]:
        return [await charge.execute(card)]


def raw(handle):
    events = b"".join(event.SerializeToString() for event in handle.fetch_history().events)
    return events + handle.describe().raw_description.SerializeToString()


@pytest.mark.parametrize("keys", [None, {"one": OLD}], ids=["clear", "encrypted"])
def test_nothing_secret_is_in_the_raw_history(make_temporal, id, keys, caplog):
    app = make_temporal(encryption_keys=keys)
    with app.worker(), tenuto.bind_context(tenant="SECRET-context"):
        good, bad = (
            app.client.start_workflow(
                Pay.run, "SECRET-card", True, id=f"{id}-{n}", memo={"m": "SECRET-memo"}
            )
            for n in range(2)
        )
        assert good.execute_update(Pay.echo, "SECRET-update") == "SECRET-update"
        assert good.query(Pay.ask, "SECRET-query") == "SECRET-query"
        with pytest.raises(WorkflowQueryFailedError, match="Encoded" if keys else "SECRET"):
            good.query(Pay.ask, "")
        assert logged(caplog, "SECRET-query-failure", "WARNING")
        good.signal(Pay.note, "SECRET-signal")
        assert good.result() == ["SECRET-result SECRET-card SECRET-context"] * 3 + ["SECRET-signal"]
        bad.signal(Pay.note, "fail")
        wait_until(
            lambda: any(
                a.heartbeat_details.payloads
                for a in bad.describe().raw_description.pending_activities
            )
        )
        stored = raw(good) + raw(bad)
    with app.worker(), pytest.raises(WorkflowFailureError) as caught:
        bad.result()
    assert caught.value.cause.cause.message == "SECRET-failure"
    stored += raw(bad)
    kinds = [
        "card",
        "result",
        "signal",
        "update",
        "memo",
        "context",
        "heartbeat",
        "failure",
        "source-line",
    ]
    assert [kind for kind in kinds if f"SECRET-{kind}".encode() in stored] == (
        [] if keys else kinds
    )


def test_turning_it_on_and_rotating_keys_under_a_running_workflow(make_temporal, id):
    stages = [
        {},
        {"encryption_keys": {"old": OLD}},
        {"encryption_keys": {"old": OLD, "new": NEW}, "encryption_key_id": "new"},
    ]
    for number, stage in enumerate(stages):
        app = make_temporal(task_queue=id, **stage)
        with app.worker(), tenuto.bind_context(tenant="acme"):
            if not number:
                app.client.start_workflow(Pay.run, "4242", id=id)
            handle = app.client.get_workflow_handle_for(Pay.run, id)
            assert handle.execute_update(Pay.echo, "hi") == "hi"
            wait_until(lambda handle=handle: b"core_local_activity" in raw(handle))
            if stage is stages[-1]:
                handle.signal(Pay.note, "done")
                assert handle.result() == ["SECRET-result 4242 acme"] * 2 + ["done"]
    assert b"\x03old" in raw(handle)
    assert b"\x03new" in raw(handle)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (None, "key 'old', which is not among"),
        ({"new": NEW}, "key 'old', which is not among"),
        ({"old": NEW}, "key 'old' in encryption_keys does not open"),
    ],
)
def test_a_missing_or_wrong_key_is_named(make_temporal, id, caplog, keys, message):
    writer, reader = (
        make_temporal(task_queue=id, encryption_keys=each) for each in ({"old": OLD}, keys)
    )
    with writer.worker():
        writer.client.execute_workflow(Once.run, "4242", id=id)
    with pytest.raises(tenuto.ConfigurationError, match=message):
        reader.client.get_workflow_handle(id).result()
    with reader.worker():
        writer.client.start_workflow(Once.run, "4242", id=id)
        wait_until(lambda: message in caplog.text)


async def test_a_payload_of_format_1_opens():
    stored = Payload(
        metadata={"encoding": b"binary/tenuto-aes256gcm-v1", "encryption-key-id": b"old"},
        data=base64.b64decode(
            "onb52h30WBtCA+wBkB52KMgxpdBnocTkCqk5E3FN8Hc7JXN/EFjgOAQ8iTQD+9grDl4CpVQj+AcyNiaM"
        ),
    )
    converter = tenuto.Temporal(encryption_keys={"old": OLD})._application.converter
    assert await converter.decode([stored]) == ["4242"]


async def test_the_apps_own_codec_runs_inside_the_encryption():
    class Zip(PayloadCodec):
        async def encode(self, payloads):
            return [Payload(data=zlib.compress(each.SerializeToString())) for each in payloads]

        async def decode(self, payloads):
            return [Payload.FromString(zlib.decompress(each.data)) for each in payloads]

    app = tenuto.Temporal(
        encryption_keys={"old": OLD}, data_converter=DataConverter(payload_codec=Zip())
    )
    [payload] = await app._application.converter.encode(["a" * 10000])
    assert len(payload.data) < 200
    assert await app._application.converter.decode([payload]) == ["a" * 10000]


@workflow.defn
class Zoned:
    @workflow.run
    async def run(self, time: datetime) -> str:
        return str(time.tzinfo)


def test_a_plugins_converter_leaves_tenutos_types_refusals_and_encryption_on(make_temporal, id):
    from pydantic_ai.durable_exec.temporal import PydanticAIPlugin

    app = make_temporal(plugins=[PydanticAIPlugin()], encryption_keys={"a": "A" * 43 + "="})
    with app.worker():
        handle = app.client.start_workflow(Zoned.run, datetime.now(ZoneInfo("Asia/Tokyo")), id=id)
        assert handle.result() == "Asia/Tokyo"
    started = handle.fetch_history().events[0].workflow_execution_started_event_attributes
    assert b"aes256gcm" in started.input.payloads[0].metadata["encoding"]
    with pytest.raises(TypeError, match="Secret"):
        app.client.start_workflow("Other", SecretStr("key"), id=id, task_queue="other")
