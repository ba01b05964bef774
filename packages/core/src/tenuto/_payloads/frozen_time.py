"""Reading payloads while freezegun has replaced `datetime` and `date`.

An annotation that is evaluated then names its classes, as all of a sandboxed workflow's do.
"""

import functools
import importlib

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
