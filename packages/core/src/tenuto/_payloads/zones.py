"""Time zone names, which ISO 8601 has no place for.

The JSON keeps the plain offset that every language reads. The names travel beside it, in the
payload's metadata, as {"2026-03-01T09:00:00+01:00": ["Europe/Paris"]}: one entry for each time
that the instant occurs.
"""

import json
import re
from collections import defaultdict
from datetime import datetime
from zoneinfo import ZoneInfo

from temporalio import workflow
from temporalio.api.common.v1 import Payload

from tenuto._payloads.leaves import map_leaves

METADATA_KEY = "tenuto-zones-v1"
_MAY_HOLD_A_TIME = re.compile(rb"T\d\d:\d\d:\d\d")


def note_zones(value: object, payload: Payload) -> None:
    if not _MAY_HOLD_A_TIME.search(payload.data):
        return
    zones: dict[str, list[str | None]] = defaultdict(list)

    def note(leaf: object) -> object:
        if isinstance(leaf, datetime):
            zones[leaf.isoformat()].append(getattr(leaf.tzinfo, "key", None))
        return leaf

    map_leaves(value, note)
    # UTC needs no name, and is by far the most common.
    if named := {time: keys for time, keys in zones.items() if set(keys) - {None, "UTC"}}:
        payload.metadata[METADATA_KEY] = json.dumps(named, separators=(",", ":")).encode()


def restore_zones(value: object, payload: Payload) -> object:
    if METADATA_KEY not in payload.metadata:
        return value
    zones = {time: iter(keys) for time, keys in json.loads(payload.metadata[METADATA_KEY]).items()}

    def restore(leaf: object) -> object:
        if isinstance(leaf, datetime) and (
            key := next(zones.get(leaf.isoformat(), iter(())), None)
        ):
            return leaf.astimezone(ZoneInfo(key))
        return leaf

    with workflow.unsafe.sandbox_unrestricted():  # Loading a zone opens a file.
        return map_leaves(value, restore)
