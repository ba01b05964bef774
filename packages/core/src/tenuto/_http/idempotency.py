"""`Idempotency-Key`: the id that a key stands for, and whether a repeat is the same request."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Unpack

from temporalio.api.common.v1 import Payload

from tenuto._api.async_client import AsyncClient
from tenuto._app.application import Application
from tenuto._base.errors import UnavailableError, WorkflowNotFoundError
from tenuto._client.options import RpcOptions
from tenuto._features.outbox.terms import KeyReusedError

MEMO_KEY = "tenuto-request-v1"
_MAY_DIFFER = {"request_id", "user_id", "language", "time_zone"}
_SECONDS_TO_LOOK = 1


def id_for(name: str, user: object, key: str) -> str:
    # Running workflows have these ids, so the recipe can never change.
    return f"{name}-{hashlib.sha256(json.dumps([str(user), key]).encode()).hexdigest()}"


def fingerprint_of(app: Application, args: Sequence[object], context: Mapping[str, object]) -> str:
    own = {name: value for name, value in context.items() if name not in _MAY_DIFFER}
    values = [*args, *(each for pair in sorted(own.items()) for each in pair)]
    payloads = app.converter.payload_converter.to_payloads(values)
    text = json.dumps([len(args), *map(_content, payloads)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _content(payload: Payload) -> object:
    """The order of an object's keys makes no difference."""
    is_json = payload.metadata["encoding"].startswith(b"json/")
    return json.loads(payload.data) if is_json else payload.data.hex()


async def require_same(
    app: Application, id: str, fingerprint: str, **options: Unpack[RpcOptions]
) -> None:
    run = await AsyncClient(app).get_workflow_handle(id).describe(**options)
    if await run.memo_value(MEMO_KEY, fingerprint) != fingerprint:
        raise KeyReusedError


async def has_started(app: Application, id: str, fingerprint: str) -> bool:
    """For a caller in a transaction, which an outage must not hold up."""
    if app.is_offline:
        return False
    with suppress(WorkflowNotFoundError, UnavailableError):
        await require_same(app, id, fingerprint, rpc_timeout=_SECONDS_TO_LOOK)
        return True
    return False
