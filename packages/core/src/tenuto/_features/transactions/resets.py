"""Giving a step its earlier idempotency key when `retry` has reset its workflow.

The new run's calls would get new keys, and a step that failed after it took effect would take
effect again. So the reason of the reset lists the keys, and they are put on the calls.
"""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Any

from temporalio import workflow
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client

from tenuto._app.application import Application
from tenuto._definitions.headers import CallRules
from tenuto._features.transactions.key_recipe import key_of
from tenuto._payloads.decoding import encrypted_header, read_headers

_MARK = "tenuto-retry-v1 "


async def reason_with_keys(sdk: Client, run_id: str, calls: Sequence[HistoryEvent]) -> str:
    keys = {}
    for event in calls:
        call = event.activity_task_scheduled_event_attributes
        rules = CallRules.read(await read_headers(sdk, call.header.fields, [CallRules.KEY]))
        name = _name(call.activity_type.name, call.activity_id)
        keys[name] = rules.key or key_of_call(sdk, run_id, event)
    return _MARK + json.dumps(keys)


def key_of_call(sdk: Client, run_id: str, event: HistoryEvent) -> str:
    call, time = event.activity_task_scheduled_event_attributes, event.event_time.ToDatetime(UTC)
    return key_of(
        sdk.namespace, run_id, call.activity_type.name, call.activity_id, time.isoformat()
    )


async def restore_keys(info: workflow.Info, calls: Sequence[Any], app: Application) -> None:
    """An errand for the first commands of a run that has been reset."""
    sdk = app.connection.client
    keys: Mapping[str, str] = {}
    handle = sdk.get_workflow_handle(info.workflow_id, run_id=info.run_id)
    async for event in handle.fetch_history_events():
        reset = event.workflow_task_failed_event_attributes
        if reset.new_run_id == info.run_id and reset.failure.message.startswith(_MARK):
            keys = json.loads(reset.failure.message.removeprefix(_MARK))
    for call in calls:
        if key := keys.get(_name(call.activity_type, call.activity_id)):
            rules = CallRules.read(await read_headers(sdk, call.headers, [CallRules.KEY]))
            header = dataclasses.replace(rules, key=key).as_value().payload
            call.headers[CallRules.KEY].CopyFrom(await encrypted_header(sdk, header))


def _name(activity: str, id: str) -> str:
    return f"{activity} {id}"
