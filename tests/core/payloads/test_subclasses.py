"""An instance of a subclass arrives as that subclass."""

import json
from dataclasses import dataclass
from decimal import Decimal

import pytest
from pydantic import BaseModel, ConfigDict, field_serializer

from tenuto._payloads.converter import Converter
from tests.core.payloads.test_untyped import arrived


@dataclass
class Charge:
    id: int


@dataclass
class Refund:
    id: int


@dataclass
class Tip(Refund):
    amount: Decimal
    of: Charge | Refund | None = None
    extra: object = None


class Line(BaseModel):
    model_config = ConfigDict(extra="forbid")
    sku: str


class Gift(Line):
    note: str


class Basket(BaseModel):
    lines: list[Line]
    code: int = 1

    @field_serializer("code")
    def as_text(self, code):
        return str(code)


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        (Tip(1, Decimal("1.10"), Refund(2), Decimal(1)), Refund),
        (Tip(1, Decimal(1), Tip(2, Decimal(2))), Charge | Refund),
        ({"a": [Refund(1), Tip(2, Decimal(1))]}, dict[str, list[Refund]]),
        (Gift(sku="a", note="b"), Line),
        (Basket(lines=[Line(sku="a"), Gift(sku="a", note="b")]), Basket),
    ],
)
def test_it_keeps_its_class_and_its_fields(value, hint):
    assert repr(arrived(value, hint)) == repr(value)


def test_a_models_serialisers_still_apply():
    written = json.loads(Converter().to_payload(Basket(lines=[Gift(sku="a", note="b")])).data)
    assert written == {"lines": [{"sku": "a", "note": "b"}], "code": "1"}


def sent_as(name, value):
    payload = Converter().to_payload(value)
    for key, text in payload.metadata.items():
        payload.metadata[key] = text.replace(f"{__name__}:{type(value).__name__}".encode(), name)
    return payload


@pytest.mark.parametrize("name", [b"this:Unloaded", f"{__name__}:Charge".encode()])
def test_a_class_that_is_not_loaded_or_is_no_subclass_is_an_error(name):
    with pytest.raises(TypeError, match=f"{name.decode()}, a subclass of Refund"):
        Converter().from_payload(sent_as(name, Tip(1, Decimal(1))), Refund)


def test_one_that_adds_no_field_may_be_unknown():
    class Plain(Refund):
        pass

    Plain.__qualname__ = "Plain"
    assert Converter().from_payload(sent_as(b"other:Gone", Plain(1)), Refund) == Refund(1)


def test_what_an_earlier_release_wrote_is_read_as_it_was_then():
    payload = Converter().to_payload(Tip(1, Decimal(1)))
    del payload.metadata["tenuto-bases-v1"]
    assert Converter().from_payload(payload, Refund) == Refund(1)
