"""Reading payloads while freezegun has replaced `datetime` and `date`.

An annotation that is evaluated then names its classes, as all of a sandboxed workflow's do.
"""

import datetime
import functools
import importlib
from types import SimpleNamespace

from pydantic_core import core_schema

from tenuto._base.after_import import after_import
from tenuto._sdk.workflows import let_proxied_classes_give_their_schemas


@functools.cache
def watch_freezegun() -> None:
    after_import("freezegun", _teach_pydantic)


def _teach_pydantic() -> None:
    api = importlib.import_module("freezegun.api")
    api.FakeDate.__get_pydantic_core_schema__ = lambda *_: core_schema.date_schema()
    api.FakeDatetime.__get_pydantic_core_schema__ = lambda *_: core_schema.datetime_schema()
    let_proxied_classes_give_their_schemas()
    # Some versions look the real classes up in their module, where they are gone meanwhile.
    builder = importlib.import_module("pydantic._internal._generate_schema")
    if vars(builder).get("datetime") is datetime:
        real = {"date": api.real_date, "datetime": api.real_datetime}
        vars(builder)["datetime"] = SimpleNamespace(**vars(datetime) | real)
