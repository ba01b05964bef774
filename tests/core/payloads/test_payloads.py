import enum
import json
import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import TypedDict
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, RootModel, SecretStr
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import DataConverter

import tenuto
from scripts.servers import TemporalServer
from tenuto._payloads.converter import Converter
from tests.helpers import logged

PARIS = ZoneInfo("Europe/Paris")
MIB = 1024 * 1024


class Colour(str, enum.Enum):  # noqa: UP042
    RED = "red"


class Photo(BaseModel):
    model_config = ConfigDict(frozen=True)
    data: bytes
    taken: datetime = Field(alias="takenAt")


class Encoded(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    data: bytes


class Login(BaseModel):
    password: SecretStr


class Point(TypedDict):
    x: int


@dataclass(frozen=True)
class Parcel:
    id: uuid.UUID
    price: Decimal
    sent: datetime
    due: date
    takes: timedelta
    colour: Colour
    tags: frozenset[str]
    label: bytes
    photo: Photo


NOON = datetime(2026, 3, 28, 12, tzinfo=PARIS)
PARCEL = Parcel(
    uuid.UUID(int=7),
    Decimal("0.10"),
    NOON,
    date(2026, 4, 1),
    timedelta(days=400, seconds=1.5),
    Colour.RED,
    frozenset("ab"),
    b"\xff\x00",
    Photo(data=b"\x89PNG", takenAt=NOON),
)
attempts = []


@tenuto.activity(start_to_close_timeout=10)
def weigh(parcel: Parcel, unit: str = "kg") -> Parcel:
    assert parcel == PARCEL
    assert parcel.sent.tzinfo == PARIS
    return parcel


@activity.defn
async def plain_weigh(parcel: Parcel, unit: str = "kg") -> Parcel:
    return weigh(parcel)


@workflow.defn
class Ship:
    @workflow.init
    def __init__(self, parcel: Parcel, express: bool = False) -> None:
        self.seen = [parcel]

    @workflow.run
    async def run(self, parcel: Parcel, express: bool = False) -> list[Parcel]:
        self.seen += [
            await weigh.execute(parcel),
            await weigh.execute_local(parcel),
            await workflow.execute_activity(
                plain_weigh, parcel, start_to_close_timeout=timedelta(seconds=10)
            ),
        ]
        await workflow.wait_condition(lambda: len(self.seen) == 6)
        assert all(type(each) is Parcel for each in self.seen)
        return self.seen

    @workflow.signal
    def add(self, parcel: Parcel, note: str = "") -> None:
        self.seen.append(parcel)

    @workflow.update
    def put(self, parcel: Parcel, note: str = "") -> Parcel:
        self.seen.append(parcel)
        return parcel

    @workflow.query
    def next_day(self, when: datetime, days: int = 1) -> datetime:
        return when.astimezone(ZoneInfo("Europe/Paris")) + timedelta(days=days)


@tenuto.activity(start_to_close_timeout=10)
def blob(size: int, ballast: bytes = b"") -> bytes:
    attempts.append(activity.info().workflow_id)
    return bytes(size)


@workflow.defn
class Blob:
    @workflow.run
    async def run(self, size: int, sent: int = 0, ballast: bytes = b"") -> int:
        return len(await blob.execute(size, bytes(sent)))


def round_trip(value, hint, writer=None):
    payload = (writer or Converter()).to_payload(value)
    return Converter().from_payload(payload, hint)


def test_everything_arrives_typed_when_a_defaulted_argument_is_left_out(temporal, id):
    handle = temporal.client.start_workflow(Ship.run, PARCEL, id=id)
    handle.signal(Ship.add, PARCEL)
    assert handle.execute_update(Ship.put, PARCEL) == PARCEL
    assert handle.result() == [PARCEL] * 6
    # Summer time begins that night, which a fixed offset would miss.
    assert handle.query(Ship.next_day, NOON).isoformat() == "2026-03-29T12:00:00+02:00"


@pytest.mark.parametrize(
    ("value", "hint", "wire"),
    [
        (uuid.UUID(int=7), uuid.UUID, "00000000-0000-0000-0000-000000000007"),
        (Decimal("1.10"), Decimal, "1.10"),
        (NOON, datetime, "2026-03-28T12:00:00+01:00"),
        (datetime(2026, 1, 1, tzinfo=UTC), datetime, "2026-01-01T00:00:00Z"),
        (date(2026, 4, 1), date, "2026-04-01"),
        (timedelta(days=2, seconds=1.5), timedelta, "P2DT1.5S"),
        (Colour.RED, Colour, "red"),
        ({1}, set[int], [1]),
        ((1, "a"), tuple[int, str], [1, "a"]),
        ({1: "a"}, dict[int, str], {"1": "a"}),
        ({"x": 1}, Point, {"x": 1}),
        ([b"text", b"\xff\x00"], list[bytes], ["text", [255, 0]]),
        ([[1], b"\xff"], tuple[list[int], bytes], [[1], [255]]),
        ({"a": b"\xff"}, dict[str, bytes | None], {"a": [255]}),
        (RootModel[bytes](b"\xff"), RootModel[bytes], [255]),
        (Photo(data=b"\xff", takenAt=NOON), Photo, {"data": [255], "takenAt": NOON.isoformat()}),
        ([Encoded(data=b"\xff"), b"\xfe"], tuple[Encoded, bytes], [{"data": "_w=="}, [254]]),
        ("**********", str, "**********"),
    ],
)
def test_wire_forms(value, hint, wire):
    payload = Converter().to_payload(value)
    assert (payload.metadata["encoding"], json.loads(payload.data)) == (b"json/plain", wire)
    arrived = Converter().from_payload(payload, hint)
    assert arrived == (tuple(value) if isinstance(arrived, tuple) else value)


@settings(derandomize=True, max_examples=150, database=None, deadline=None)
@given(
    st.builds(
        Parcel,
        price=st.decimals(allow_nan=False, allow_infinity=False),
        sent=st.datetimes(
            datetime(1980, 1, 1),
            datetime(2100, 1, 1),
            timezones=st.timezones(),
            allow_imaginary=False,
        ),
        takes=st.timedeltas(timedelta(days=-9999), timedelta(days=9999)),
        photo=st.builds(Photo, data=st.binary(), takenAt=st.just(NOON)),
    )
)
def test_any_parcel_survives(parcel):
    arrived = round_trip(parcel, Parcel)
    assert arrived == parcel
    assert arrived.sent.utcoffset() == parcel.sent.utcoffset()
    assert getattr(arrived.sent.tzinfo, "key", "UTC") == getattr(parcel.sent.tzinfo, "key", "UTC")


def test_one_instant_keeps_each_of_its_zones():
    zones = [PARIS, ZoneInfo("Europe/Berlin")]
    arrived = round_trip([NOON.replace(tzinfo=zone) for zone in zones], list[datetime])
    assert [each.tzinfo for each in arrived] == zones


@dataclass
class Old:
    data: bytes
    count: int
    when: datetime


@pytest.mark.parametrize("writer", [DataConverter.default, pydantic_data_converter])
def test_what_the_sdks_converters_wrote_loads(writer):
    old = Old(b"abcd", 2, NOON)
    assert round_trip(old, Old, writer.payload_converter) == old


def test_what_only_the_default_converter_accepts_still_loads():
    assert round_trip(2.5, int, DataConverter.default.payload_converter) == 2


@pytest.mark.parametrize(
    "secret", [SecretStr("x"), Login(password="x"), {"a": [SecretStr("x"), b"\xff"]}]
)
def test_a_secret_is_refused(secret):
    with pytest.raises(
        TypeError, match="SecretStr would arrive as asterisks. Pass the secret's name"
    ):
        Converter().to_payload(secret)


def test_an_unknown_object_is_refused():
    with pytest.raises(TypeError, match=r"A object can't travel.*primary key"):
        Converter().to_payload({"a": [object()]})


def test_an_argument_over_the_limit(temporal, id):
    for size in (3 * MIB, 5 * MIB):
        with pytest.raises(
            tenuto.PayloadTooLargeError, match="over the limit of 2,097,152"
        ) as caught:
            temporal.client.start_workflow(Blob.run, 0, 0, bytes(size), id=id)
        assert size < caught.value.size < size + 200
        assert caught.value.limit == 2 * MIB
    assert temporal.client.execute_workflow(Blob.run, 1, 0, bytes(2 * MIB - 200), id=id) == 1


def test_a_result_over_the_limit_fails_once(temporal, id):
    with pytest.raises(WorkflowFailureError) as caught:
        temporal.client.execute_workflow(Blob.run, 3 * MIB, id=id)
    failure = caught.value.cause.cause
    assert (failure.type, failure.non_retryable) == ("PayloadTooLargeError", True)
    assert "The result of blob takes 3,145," in failure.message
    assert attempts.count(id) == 1


def test_an_argument_from_a_workflow_over_the_limit_is_logged(temporal, id, caplog):
    handle = temporal.client.start_workflow(Blob.run, 0, 3 * MIB, id=id)
    assert isinstance(logged(caplog, id).exc_info[1], tenuto.PayloadTooLargeError)
    handle.terminate()


def test_the_limit_is_the_servers_own(make_temporal, id):
    with TemporalServer(f"--dynamic-config-value=limit.blobSize.error={MIB}") as strict:
        client = make_temporal(address=strict.address).client
        with pytest.raises(tenuto.PayloadTooLargeError) as caught:
            client.start_workflow(Blob.run, 0, 0, bytes(MIB), id=id)
    assert caught.value.limit == MIB


class Priced(BaseModel):
    cents: int = Field(0, serialization_alias="priceCents")
    seal: bytes = b""


@pytest.mark.parametrize("seal", [b"text", b"\xff"])
def test_a_field_whose_alias_is_only_for_writing_arrives(seal):
    converter, sent = Converter(), [Priced(cents=7, seal=seal)]
    assert converter.from_payload(converter.to_payload(sent), list[Priced]) == sent
