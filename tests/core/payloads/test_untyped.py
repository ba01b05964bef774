"""Standard types arrive as themselves where no annotation names them."""

import json
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any, Generic, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel
from temporalio import workflow

import tenuto
from tenuto._payloads.converter import Converter

T = TypeVar("T")
PRICE, KEY = Decimal("1.10"), UUID(int=7)
NOON = datetime(2026, 3, 28, 12, tzinfo=ZoneInfo("Europe/Paris"))


class Note(BaseModel):
    data: dict
    text: str


@dataclass
class Box(Generic[T]):
    item: T


def arrived(value, hint):
    converter = Converter()
    return converter.from_payloads(converter.to_payloads([value]), hint and [hint])[0]


@pytest.mark.parametrize("hint", [None, Any, object, dict, dict[str, Any]])
@pytest.mark.parametrize(
    "value",
    [
        *(PRICE, KEY, NOON, NOON.date(), time(9, 30), timedelta(days=400, seconds=1.5)),
        *(b"text", b"\xff", (1, (PRICE,)), {KEY}, frozenset({(1, 2)}), deque([PRICE])),
        {1: "a", KEY: "b", None: "c", 1.5: "d", False: "e", "2": [PRICE, "1.10"]},
    ],
    ids=repr,
)
def test_it_arrives_as_itself(value, hint):
    assert repr(arrived({"a": value}, hint)) == repr({"a": value})


@pytest.mark.parametrize(
    ("value", "hint", "expected"),
    [
        (KEY, str, str(KEY)),
        (KEY, str | UUID, KEY),
        ((1, 2), list[int], [1, 2]),
        ((1, 2), Sequence[int], (1, 2)),
        ({KEY}, set, {KEY}),
        (Box(KEY), Box, Box(KEY)),
        (Box(KEY), Box[str], Box(str(KEY))),
        (Note(data={"a": PRICE}, text="1"), Note, Note(data={"a": PRICE}, text="1")),
        ({"data": {"a": PRICE}, "text": PRICE}, Note, Note(data={"a": PRICE}, text="1.10")),
    ],
)
def test_it_stays_within_the_annotation(value, hint, expected):
    assert repr(arrived(value, hint)) == repr(expected)


def test_the_json_stays_plain_and_the_notes_small():
    payload = Converter().to_payload([{"price": PRICE, "id": KEY}] * 1000)
    assert json.loads(payload.data)[0] == {"price": "1.10", "id": str(KEY)}
    assert payload.ByteSize() - len(payload.data) < 250


leaves = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.text(max_size=3), st.binary(max_size=3)),
    *(st.decimals(allow_nan=False), st.uuids(), st.dates(), st.datetimes(), st.times()),
    st.timedeltas(timedelta(days=-9999), timedelta(days=9999)),
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner, inner)
            | st.sets(leaves)
            | st.dictionaries(st.integers() | st.uuids() | st.dates(), inner)
        ),
        max_leaves=8,
    )
)
def test_any_standard_value_arrives_equal(value):
    assert arrived([value], None) == [value]


@tenuto.activity(start_to_close_timeout=5)
def triple(amount):
    return {"total": amount * 3, "tenant": tenuto.current_context().get("tenant")}


@workflow.defn
class Tripling:
    @workflow.run
    async def run(self, amount):
        [mapped] = await triple.map([amount])
        return mapped["total"] + (await triple.execute(amount))["total"]


def test_through_jobs_and_workflows(temporal, id):
    assert temporal.client.enqueue(triple, PRICE).result()["total"] == Decimal("3.30")
    with tenuto.bind_context(tenant=KEY):
        assert triple.enqueue(1).result()["tenant"] == KEY
    assert triple.enqueue_many([PRICE]).result()[0]["total"] == Decimal("3.30")
    assert temporal.client.execute_workflow(Tripling.run, PRICE, id=id) == Decimal("6.60")
