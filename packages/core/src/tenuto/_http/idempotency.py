"""`Idempotency-Key`: the id that a key stands for, and whether a repeat is the same request."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Unpack

from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadConverter

from tenuto._api.async_client import AsyncClient
from tenuto._app.application import Application
from tenuto._base.errors import UnavailableError, WorkflowNotFoundError
from tenuto._client.options import RpcOptions
from tenuto._features.outbox.terms import KeyReusedError
from tenuto._payloads.converter import JSON
from tenuto._payloads.leaves import map_leaves
from tenuto._payloads.shapes import METADATA_KEY as SHAPES_KEY
from tenuto._payloads.writing import write_json

MEMO_KEY = "tenuto-request-v1"
_MAY_DIFFER = {"request_id", "user_id", "language", "time_zone"}
_SECONDS_TO_LOOK = 1


def id_for(name: str, user: object, key: str) -> str:
    # Running workflows have these ids, so the recipe can never change.
    return f"{name}-{hashlib.sha256(json.dumps([str(user), key]).encode()).hexdigest()}"


def fingerprint_of(app: Application, args: Sequence[object], context: Mapping[str, object]) -> str:
    own = {name: value for name, value in context.items() if name not in _MAY_DIFFER}
    values = [*args, *(each for pair in sorted(own.items()) for each in pair)]
    converter = app.converter.payload_converter
    contents = [_content(each, converter) for each in converter.to_payloads(values)]
    text = json.dumps([len(args), *contents], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _content(payload: Payload, converter: PayloadConverter) -> object:
    """A payload's classes and values, whatever the order of a set or of an object's keys."""
    if payload.metadata["encoding"] != JSON.encode():
        return payload.data.hex()
    [value] = converter.from_payloads([payload])
    in_order = map_leaves(value, _sorted_if_a_set, and_sets=True)
    return payload.metadata.get(SHAPES_KEY, b"").decode(), json.loads(write_json(in_order))


def _sorted_if_a_set(value: object) -> object:
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else value


async def require_same(
    app: Application, id: str, fingerprint: str, **options: Unpack[RpcOptions]
) -> None:
    run = await AsyncClient(app).get_workflow_handle(id).describe(**options)
    if await run.memo_value(MEMO_KEY, fingerprint) != fingerprint:
        raise KeyReusedError


async def has_started(app: Application, id: str, fingerprint: str) -> bool:
    """Whether the request has a run. An outage must not hold up a caller in a transaction."""
    if app.is_offline:
        return False
    with suppress(WorkflowNotFoundError, UnavailableError):
        await require_same(app, id, fingerprint, rpc_timeout=_SECONDS_TO_LOOK)
        return True
    return False
