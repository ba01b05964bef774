"""The setting `activity_defaults`."""

from collections.abc import Mapping

from tenuto._base.errors import ConfigurationError
from tenuto._base.generics import Options
from tenuto._definitions.options import ActivityOptions, validated
from tenuto._settings.fields import import_setting

_FOR_ONE_ACTIVITY = {"task_queue", "activity_id", "summary", "semaphore"}
_KNOWN = {*ActivityOptions.__annotations__, "non_retryable", "auto_heartbeat"} - _FOR_ONE_ACTIVITY


def read_defaults(setting: Mapping[str, object]) -> Options:
    options = {name.lower(): value for name, value in setting.items()}
    for name in options.keys() & {"retry_on", "non_retryable"}:
        errors = value if isinstance(value := options[name], list | tuple) else [value]
        options[name] = [import_setting(each, "activity_defaults") for each in errors]
    try:
        return validated(options, _KNOWN, "activity_defaults")
    except (TypeError, ValueError) as error:
        raise ConfigurationError(str(error)) from None
