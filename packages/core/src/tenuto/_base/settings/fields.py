"""Types of settings that accept values as people type them."""

import base64
import binascii
import json
import pkgutil
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from types import ModuleType
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, PlainValidator, StringConstraints

from tenuto._base.durations import as_timedelta
from tenuto._base.errors import ConfigurationError, suggest

DEFAULT_PORT = 7233
KEY_BYTES = 32


class Address(NamedTuple):
    host: str
    port: int
    tls: bool | None = None
    """True for https://, False for http://, and None with no scheme."""

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def unquoted(text: str, *, is_secret: bool = False) -> str:
    """Strip whitespace and refuse surrounding quotes, which Docker keeps from an env file."""
    text = text.strip()
    if len(text) > 1 and text[0] in "\"'“‘" and text[-1] in "\"'”’":  # noqa: RUF001
        shown = "" if is_secret else f": {text}"
        raise ValueError(f"has quotes as part of its value{shown}. Remove them")
    return text


def parse_address(value: object) -> Address:
    if not isinstance(value, str):
        raise ValueError("must be text, such as 'localhost:7233'")
    text = unquoted(value)
    url = urlsplit(text if "://" in text else f"//{text}")
    schemes = {"": None, "http": False, "https": True}
    if url.scheme not in schemes:
        raise ValueError(f"must be HOST:PORT, and has the scheme {url.scheme}://")
    if url.username or url.password:
        raise ValueError("must not hold credentials: use api_key")
    if not url.hostname or " " in text or url.path.strip("/") or url.query or url.fragment:
        raise ValueError(f"must be HOST:PORT, not {text!r}")
    try:
        port = url.port or DEFAULT_PORT
    except ValueError:
        raise ValueError(f"needs a port from 1 to 65535, and is {text!r}") from None
    return Address(url.hostname, port, schemes[url.scheme])


def _duration(value: object) -> timedelta:
    try:
        return as_timedelta(unquoted(value) if isinstance(value, str) else value, "it")
    except (TypeError, ValueError):
        raise ValueError(
            f'must be zero or more seconds, text such as "30s", or a timedelta, not {value!r}'
        ) from None


def listed(value: object) -> object:
    """Read text as a list: JSON, or names with commas or spaces between them."""
    if not isinstance(value, str):
        return value
    text = unquoted(value)
    return from_json(text) if text.startswith(("[", "{")) else text.replace(",", " ").split()


def one_or_more(value: object) -> object:
    return values if isinstance(values := listed(value), list | tuple) else [value]


def as_a_word(value: object) -> object:
    """A choice or a flag may come in any case, and with an env file's spaces and line ends."""
    return unquoted(value).lower() if isinstance(value, str) else value


def _module_names(value: object) -> object:
    value = [value] if isinstance(value, ModuleType) else listed(value)
    if isinstance(value, Collection):
        return [item.__name__ if isinstance(item, ModuleType) else item for item in value]
    return value


def _module_name(name: str) -> str:
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        raise ValueError(f"must be dotted names such as 'shop.workflows', not {name!r}")
    return name


def from_json(value: object) -> object:
    """Parse a string as JSON, which is how an environment variable holds a mapping."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON ({error.msg})") from None


def import_setting(value: Any, name: str) -> Any:
    """Import a setting's value if it is given as a dotted path."""
    if not isinstance(value, str):
        return value
    try:
        return pkgutil.resolve_name(value)
    except (ImportError, AttributeError) as error:
        raise ConfigurationError(
            f"{name} names {value!r}, which can't be loaded: {error}"
        ) from error
    except ValueError:  # Don't show the value: it may be a URL with a password.
        raise ConfigurationError(f"{name} must be an object, or its dotted path.") from None


def _key(value: object) -> bytes:
    if not isinstance(value, str | bytes):
        raise ValueError(f"must be {KEY_BYTES} bytes in base64")
    try:
        key = base64.b64decode(value.strip(), altchars=b"-_", validate=True)
    except (binascii.Error, ValueError):
        raise ValueError("is not base64: make one with `openssl rand -base64 32`") from None
    if len(key) != KEY_BYTES:
        raise ValueError(f"must be {KEY_BYTES} bytes in base64, and has {len(key)}")
    return key


def options_of(config: type, *, but: Collection[str]) -> Callable[[object], dict[str, object]]:
    """A validator of keyword arguments for the SDK, given the TypedDict that lists them."""

    def validate(value: object) -> dict[str, object]:
        if not isinstance(value, Mapping):
            raise ValueError("must be a mapping of the SDK's options")
        options = {str(name).lower(): option for name, option in value.items()}
        for name in options:
            if name in but:
                raise ValueError(f"must not hold {name!r}, which Tenuto sets from its own settings")
            if name not in config.__annotations__:
                nearest = suggest(name, config.__annotations__.keys() - but)
                raise ValueError(f"holds {name!r}, which the SDK does not take. {nearest}")
        return {
            name: _duration(option)
            if option is not None and name.endswith(("_timeout", "_interval"))
            else option
            for name, option in options.items()
        }

    return validate


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(unquoted)
]
Seconds = Annotated[timedelta, PlainValidator(_duration)]
Modules = Annotated[
    tuple[Annotated[str, AfterValidator(_module_name)], ...], BeforeValidator(_module_names)
]
Keys = Annotated[dict[Name, Annotated[bytes, PlainValidator(_key)]], BeforeValidator(from_json)]
