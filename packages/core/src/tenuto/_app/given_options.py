"""The options of a start as the app wrote them, which only a test wants to see again."""

import uuid
from collections.abc import Iterable, Mapping

from temporalio.api.common.v1 import Payload

from tenuto._app.application import Application

_KEY = "tenuto-test-options "
_noted: dict[str, Mapping[str, object]] = {}


def note_for_tests(app: Application, options: Mapping[str, object]) -> dict[str, Payload]:
    """Return a header that leads back to the options, also from a row of the outbox."""
    if not (options and (app.environment.is_test or app.is_offline)):
        return {}
    _noted[token := uuid.uuid4().hex] = dict(options)
    return {f"{_KEY}{token}": Payload(metadata={"encoding": b"binary/null"})}


def noted_in(header_names: Iterable[str]) -> Mapping[str, object]:
    tokens = (name.removeprefix(_KEY) for name in header_names if name.startswith(_KEY))
    return next((_noted.get(each, {}) for each in tokens), {})


def without_notes(headers: Mapping[str, Payload]) -> dict[str, Payload]:
    return {name: each for name, each in headers.items() if not name.startswith(_KEY)}
