"""Where and how to connect: the settings, over the SDK's variables and CLI profile."""

import ipaddress
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from temporalio.envconfig import ClientConfigProfile
from temporalio.service import TLSConfig

from tenuto._base.errors import ConfigurationError
from tenuto._base.settings.fields import Address, parse_address
from tenuto._base.settings.model import Settings

UI_PORT_OFFSET = 1000


@dataclass(frozen=True)
class Endpoint:
    address: Address
    namespace: str
    api_key: str | Callable[[], str] | None = field(default=None, repr=False)
    tls: bool | TLSConfig = field(default=False, repr=False)
    rpc_metadata: Mapping[str, str] = field(default_factory=dict, repr=False)
    ui_url: str | None = None


def resolve_endpoint(settings: Settings) -> Endpoint:
    """Resolve where and how to connect. This may read the profile and certificate files."""
    profile, address, inherited_tls = _inherited(settings)

    if settings.dev_server and not is_loopback(address):
        raise ConfigurationError(
            f"dev_server starts a server on this machine, but the address is {address}. "
            "Use a loopback address, or turn dev_server (or --dev) off."
        )
    api_key = settings.api_key or profile.api_key or None
    return Endpoint(
        address=address,
        namespace=settings.namespace or profile.namespace or "default",
        api_key=api_key,
        tls=_choose_tls(settings.tls, address, inherited_tls, has_key=api_key is not None),
        rpc_metadata=profile.grpc_meta,
        ui_url=settings.ui_url or _usual_ui_url(address),
    )


def _inherited(settings: Settings) -> tuple[ClientConfigProfile, Address, bool | TLSConfig | None]:
    variables = {name: value.strip() for name, value in os.environ.items() if value.strip()}
    try:
        profile = ClientConfigProfile.load(
            settings.profile, disable_file=settings.profile is None, override_env_vars=variables
        )
        address = settings.address or parse_address(profile.address or "localhost")
        return profile, address, profile.tls.to_connect_tls_config() if profile.tls else None
    except (RuntimeError, OSError, ValueError) as error:
        cause = str(error)
    # The parser quotes the line, which may hold a key. Out here, no traceback keeps its error.
    if line := re.search(r"TOML parse error at line (\d+)", cause):
        cause = f"line {line[1]} of its file is not valid. Text needs quotes there."
    source = f"profile {settings.profile!r}" if settings.profile else "TEMPORAL_* variables"
    raise ConfigurationError(f"Can't read the connection from the {source}: {cause}")


def _choose_tls(
    chosen: bool | TLSConfig | None,
    address: Address,
    inherited: bool | TLSConfig | None,
    *,
    has_key: bool,
) -> bool | TLSConfig:
    if chosen is not None and address.tls is not None and bool(chosen) != address.tls:
        scheme, state = ("https", "off") if address.tls else ("http", "on")
        raise ConfigurationError(f"address begins with {scheme}://, but tls is {state}.")
    tls = next(choice for choice in (chosen, address.tls, inherited, has_key) if choice is not None)
    # A plain True takes its certificates from the variables or the profile.
    return (inherited or True) if tls is True else tls


def is_loopback(address: Address) -> bool:
    try:
        return ipaddress.ip_address(address.host).is_loopback
    except ValueError:
        return address.host == "localhost"


def _usual_ui_url(address: Address) -> str | None:
    if is_loopback(address):
        return f"http://{Address(address.host, address.port + UI_PORT_OFFSET)}"
    if address.host.endswith((".tmprl.cloud", ".api.temporal.io")):
        return "https://cloud.temporal.io"
    return None
