"""Loading settings from explicit values, which override `TEMPORAL_*` variables."""

import os
from collections.abc import Callable, Mapping

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tenuto._base.errors import ConfigurationError, suggest
from tenuto._base.settings.model import Settings

# Objects don't fit in a variable.
_ONLY_EXPLICIT = {
    "database",
    "data_converter",
    "plugins",
    "interceptors",
    "client_options",
    "worker_options",
}


def variable(name: str) -> str:
    return f"TEMPORAL_{name.upper()}"


def load_settings(explicit: Mapping[str, object], spell: Callable[[str], str] = str) -> Settings:
    """Validate the settings. `spell` writes a name as the app's framework does."""
    for name in explicit:
        if name not in Settings.model_fields:
            nearest = suggest(spell(name), map(spell, Settings.model_fields))
            raise ConfigurationError(f"Unknown setting {spell(name)}. {nearest}")

    given = _without_blanks(explicit)
    from_environment = _without_blanks(
        {
            name: os.environ.get(variable(name))
            for name in Settings.model_fields.keys() - _ONLY_EXPLICIT
        }
    )

    def describe(problem: ErrorDetails) -> str:
        cause = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            return cause
        name, *path = map(str, problem["loc"])
        where = spell(name) if name in given else variable(name)
        return f"{where}{''.join(f'[{step}]' for step in path)}: {cause}"

    try:
        return Settings.model_validate(from_environment | given)
    except ValidationError as error:
        problems = "; ".join(map(describe, error.errors()))
    # Raised out here, so that no traceback keeps Pydantic's error and the secrets in it.
    raise ConfigurationError(f"Bad setting. {problems}")


def _without_blanks(values: Mapping[str, object]) -> dict[str, object]:
    return {
        name: value
        for name, value in values.items()
        if value is not None and not (isinstance(value, str) and not value.strip())
    }
