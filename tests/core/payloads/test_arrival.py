"""What is sent arrives equal, or is refused with the name of the field that doesn't survive."""

import dataclasses
import enum
import itertools
import json
import typing
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Generic, TypeVar

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    computed_field,
    create_model,
    field_serializer,
    field_validator,
)
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import ActivityFailureError
from temporalio.common import RawValue

import tenuto
from tenuto._payloads import fit
from tenuto._payloads.converter import Converter
from tests.helpers import logged, replay
from tests.site.store.models import Order

T = TypeVar("T")


@dataclass
class Charge:
    id: int


@dataclass
class Refund:
    id: int


@dataclass
class Tip(Charge):
    waiter: str


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None


@dataclass
class Counted:
    total: int = field(init=False, default=0)


class Priced(BaseModel):
    model_config = ConfigDict(extra="forbid")
    net: int

    @computed_field
    def gross(self) -> int:
        return 2 * self.net


class Level(enum.Enum):
    LOW = 1


class Sku(str):
    pass


class Line(typing.TypedDict):
    price: Decimal


@dataclass
class Positive:
    n: Annotated[int, Field(gt=0)]


class Doubling(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def double(cls, n):
        return 2 * n


class Masking(BaseModel):
    card: str
    hidden: int = Field(0, exclude=True)

    @field_serializer("card")
    def mask(self, card):
        return "****"


class Box(BaseModel, Generic[T]):
    item: T


def counted(total):
    made = Counted()
    made.total = total
    return made


def arrived(value, hint):
    converter = Converter()
    return converter.from_payloads(converter.to_payloads([value]), [hint])[0]


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        (Refund(1), Charge | Refund),
        ([Refund(1), Charge(2)], list[Charge | Refund]),
        (Box[Charge | Refund](item=Refund(1)), Box[Charge | Refund]),
        (counted(7), Counted),
        (Priced(net=2), Priced),
        ({Level.LOW: 1}, dict[Level, int]),
        ({Sku("a"): 1}, dict[Sku, int]),
        (Line(price=Decimal("1.10")), Line),
    ],
)
def test_it_arrives_equal(value, hint):
    assert arrived(value, hint) == value


@pytest.mark.parametrize("sent", [[1, 2], (1, 2), range(1, 3), {1: 0, 2: 0}.keys()])
def test_an_iterable_can_be_read_twice(make_temporal, sent):
    converter = make_temporal()._application.converter
    assert fit.why_not(sent, Iterable[int], data_converter=converter) is None
    for ids in (arrived(sent, Iterable[int]), arrived(Box(item=sent), Box[Iterable[int]]).item):
        assert [*ids, *ids] == [1, 2, 1, 2]


def test_a_partial_update_stays_partial_and_is_plain_json():
    assert arrived(Patch(name=None), Patch).model_dump(exclude_unset=True) == {"name": None}
    assert json.loads(Converter().to_payload(Patch(name="a")).data) == {"name": "a", "email": None}


@tenuto.activity(start_to_close_timeout=5)
def add(numbers: list[int]) -> int:
    return sum(numbers)


@tenuto.activity(start_to_close_timeout=5)
def take(anything=None, doubling: Doubling | None = None, masking: Masking | None = None):
    return Charge(1)


@activity.defn
def give_as_the_sdk_does(anything):
    return Charge(anything["id"])


@workflow.defn
class Sending:
    @workflow.run
    async def run(self, how: str) -> Doubling | dict:
        if how == "call":
            await take.execute(Charge(1))
        if how == "result":
            return Doubling(n=1)
        options = {"start_to_close_timeout": timedelta(seconds=5)}
        return await workflow.execute_activity(give_as_the_sdk_does, Charge(1), **options)


@tenuto.activity(start_to_close_timeout=5)
def load() -> dict:
    loads.append(activity.info().attempt)
    return Order(pk=1)


loads = []


@workflow.defn
class Till:
    def __init__(self):
        self.counts = []

    @workflow.run
    async def run(self, charge: Charge) -> Charge:
        await workflow.wait_condition(lambda: 0 in self.counts)
        return Tip(await add.execute(n for n in (1, 2)), "Ada")

    @workflow.signal
    def count(self, positive: Positive) -> None:
        self.counts.append(positive.n)

    @workflow.signal
    def close(self) -> None:
        self.counts.append(0)

    @workflow.update
    def swap(self, payment: Charge | Refund) -> Charge | Refund:
        return Refund(payment.id) if isinstance(payment, Charge) else Charge(payment.id)

    @workflow.query
    def counted(self) -> list[int]:
        return self.counts


def start(temporal, id):
    return temporal.client.start_workflow(Till.run, Tip(1, "Ada"), id=id)


@pytest.mark.parametrize(
    ("arguments", "lost"),
    [
        ({"anything": {"a": Charge(1)}}, r"\['a'\] is sent as Charge and arrives as dict"),
        ({"anything": Level.LOW}, "is sent as Level and arrives as int"),
        ({"doubling": Doubling(n=1)}, "value.n arrives changed"),
        ({"masking": Masking(card="4242", hidden=1)}, "value.card .* value.hidden"),
    ],
)
def test_a_client_refuses_what_would_arrive_changed(temporal, arguments, lost):
    with pytest.raises(TypeError, match=lost) as caught:
        temporal.client.enqueue(take, **arguments)
    assert "4242" not in str(caught.value)


def test_so_does_an_activity_of_its_result(temporal, id):
    with pytest.raises(ActivityFailureError) as caught:
        temporal.client.execute_activity(take, id=id)
    assert "is sent as Charge and arrives as dict" in caught.value.cause.message


@pytest.mark.parametrize("how", ["call", "result"])
def test_so_does_a_workflow(temporal, id, caplog, how):
    handle = temporal.client.start_workflow(Sending.run, how, id=id)
    assert "is stuck" in logged(caplog, "won't arrive as it was sent").getMessage()
    handle.terminate()


def test_code_for_the_plain_sdk_still_gets_a_dict_for_an_object(temporal, id):
    assert temporal.client.execute_workflow(Sending.run, "plain", id=id) == {"id": 1}


def test_members_and_subclasses_through_a_workflow(temporal, id):
    handle = start(temporal, id)
    assert handle.execute_update(Till.swap, Charge(1)) == Refund(1)
    handle.signal(Till.close)
    assert handle.result() == Tip(3, "Ada")


def test_a_generator_is_not_used_up(temporal, id):
    assert temporal.client.execute_activity(add, (n for n in (1, 2, 3)), id=id) == 6


def test_a_value_that_breaks_a_rule_is_refused_and_its_history_replays(temporal, id, caplog):
    handle = start(temporal, id)
    with pytest.raises(TypeError, match="greater than 0"):
        handle.signal(Till.count, {"n": -5})
    from_elsewhere = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b'{"n": -5}'))
    handle.signal("count", from_elsewhere)
    handle.signal(Till.count, Positive(2))
    handle.signal(Till.close)
    handle.result()
    assert handle.query(Till.counted) == [2, 0]
    replay(temporal, id)


def test_what_a_history_holds_still_loads():
    assert arrived({"n": -5}, Positive) == Positive(-5)


def test_a_row_as_a_result_fails_once(temporal, id):
    with pytest.raises(ActivityFailureError) as caught:
        temporal.client.execute_activity(load, id=id)
    assert ("Pass its pk" in caught.value.cause.message, loads) == (True, [1])


def test_a_context_value_that_would_change_is_refused():
    with pytest.raises(TypeError, match="'charge' won't arrive as it was sent"):
        tenuto.bind_context(charge=Charge(1), tenant="acme")


numbers = itertools.count()
LEAVES = [
    (int, st.integers(-(2**70), 2**70)),
    (str, st.text(max_size=5)),
    (bool, st.booleans()),
    (float, st.floats(allow_nan=False)),
    (date, st.dates()),
    (Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
    (Level, st.just(Level.LOW)),
]


@st.composite
def types_and_values(draw, depth=3):
    """A type, and a strategy for what a caller might pass for it."""
    kinds = ["list", "tuple", "dict", "union", "generic", "record", "twins", "subclass", "leaf"]
    kind = draw(st.sampled_from(kinds)) if depth else "leaf"
    if kind == "leaf":
        return draw(st.sampled_from(LEAVES))
    (hint, values), (other, others) = (draw(types_and_values(depth - 1)) for _ in range(2))
    is_model = draw(st.booleans())

    def record(base=None, **fields):
        name = f"Record{next(numbers)}"
        if is_model:
            return create_model(name, __base__=base, **{n: (h, ...) for n, h in fields.items()})
        return dataclasses.make_dataclass(name, fields.items(), bases=(base,) if base else ())

    first = record(a=hint)
    firsts = st.builds(first, a=values)
    match kind:
        case "list":
            return list[hint], st.lists(values, max_size=3)
        case "tuple":
            return tuple[hint, other], st.tuples(values, others)
        case "dict":
            return dict[str, hint], st.dictionaries(st.text(max_size=3), values, max_size=3)
        case "union":
            return hint | other | None, values | others | st.none()
        case "generic":
            return Box[hint], st.builds(Box[hint], item=values)
        case "twins":
            twin = record(a=hint)
            return first | twin, firsts | st.builds(twin, a=values)
        case "subclass":
            return first, firsts | st.builds(record(first, b=other), a=values, b=others)
    return first, firsts


@settings(
    derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(data=st.data())
def test_any_value_arrives_equal_or_is_refused(make_temporal, data):
    hint, values = data.draw(types_and_values())
    value = data.draw(values)
    converter = make_temporal()._application.converter
    if not fit.why_not(value, hint, data_converter=converter):
        assert arrived(value, hint) == value
