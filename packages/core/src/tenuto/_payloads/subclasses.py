"""Which loaded class an object was sent as, where that is a subclass of the annotated one.

The payload's metadata has the bases of each class in it, with the fields that it adds to each:
{"shop.types:Tip": {"Charge": ["waiter"]}}.
"""

import dataclasses
import json
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping

from pydantic import BaseModel
from temporalio.api.common.v1 import Payload

METADATA_KEY = "tenuto-bases-v1"


def name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def note_bases(classes: Collection[type], payload: Payload) -> None:
    found = {name_of(cls): bases for cls in classes if (bases := _added_fields(cls))}
    if found:
        text = json.dumps(found, separators=(",", ":"), sort_keys=True)
        payload.metadata[METADATA_KEY] = text.encode()


def subclass_sent(payload: Payload, sent: str, annotated: Iterable[type]) -> type | None:
    """The subclass that was sent, which must be a loaded subclass of an annotated class."""
    if METADATA_KEY not in payload.metadata:
        return None
    added: Mapping[str, list[str]] = json.loads(payload.metadata[METADATA_KEY]).get(sent, {})
    bases = [each for each in annotated if each.__qualname__ in added]
    module, _, name = sent.partition(":")
    found = [each for base in bases for each in _below(base) if each.__qualname__ == name]
    # The class may have moved since, and the sandbox has a copy of its module for each run.
    if found:
        return max(found, key=lambda each: (each.__module__ == module, _is_current(each)))
    for base in bases:
        if lost := set(added[base.__qualname__]) - set(_field_names(base)):
            raise TypeError(
                f"A value was sent as {sent}, a subclass of {base.__name__} that this process "
                f"hasn't loaded, so {', '.join(sorted(lost))} would be lost. Import its module."
            )
    return None


def _added_fields(cls: type) -> dict[str, list[str]]:
    bases = [each for each in cls.__mro__[1:] if _is_a_record(each)]
    return {
        base.__qualname__: [name for name in _field_names(cls) if name not in _field_names(base)]
        for base in bases
    }


def _is_a_record(cls: type) -> bool:
    is_a_model = issubclass(cls, BaseModel) and not cls.__module__.startswith("pydantic.")
    return is_a_model or dataclasses.is_dataclass(cls)


def _field_names(cls: type) -> Collection[str]:
    return getattr(cls, "__pydantic_fields__", None) or getattr(cls, "__dataclass_fields__", ())


def _below(cls: type) -> Iterator[type]:
    below: list[type] = cls.__subclasses__()
    for each in below:
        yield each
        yield from _below(each)


def _is_current(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    return bool(module) and vars(module).get(cls.__name__) is cls
