"""The setting `activity_defaults`."""

import builtins
import re
from collections.abc import Mapping
from typing import Any

from temporalio.common import RetryPolicy

from tenuto._base.errors import ConfigurationError
from tenuto._base.generics import Options
from tenuto._base.settings.fields import import_setting, one_or_more
from tenuto._definitions.options import ActivityOptions, validated

_BUILT_IN = vars(builtins)
_FOR_ONE_ACTIVITY = {"task_queue", "activity_id", "summary", "semaphore"}
_KNOWN = {*ActivityOptions.__annotations__, "non_retryable", "auto_heartbeat"} - _FOR_ONE_ACTIVITY


def read_defaults(setting: Mapping[str, object]) -> Options:
    try:
        options = {name.lower(): _as_typed(name.lower(), value) for name, value in setting.items()}
        return validated(options, _KNOWN, "activity_defaults")
    except (TypeError, ValueError) as error:
        said = str(error).removeprefix("activity_defaults: ")
        raise ConfigurationError(f"activity_defaults: {said}") from None


def _as_typed(name: str, value: object) -> object:
    """A variable or a settings file has only text, lists and mappings."""
    if name in ("retry_on", "non_retryable"):
        errors: Any = one_or_more(value)
        return [import_setting(_BUILT_IN.get(str(e), e), "activity_defaults") for e in errors]
    if name == "retry_policy" and isinstance(value, Mapping):
        fields: Options = {key.lower(): _as_typed(key, each) for key, each in value.items()}
        return RetryPolicy(**fields)
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value) if "." in value else int(value)
    return value
