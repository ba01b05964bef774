"""What `@tenuto.activity` and `with_options` have said of an activity."""

from dataclasses import dataclass, field
from typing import Any

from tenuto._base.errors import ConfigurationError
from tenuto._base.generics import Function, Options
from tenuto._definitions import options as opt
from tenuto._definitions.signatures import Signature


@dataclass(frozen=True)
class Behaviour:
    """What only a declaration can say. The defaults are those of `@activity.defn`."""

    remote: bool = False
    transactional: bool = False
    using: str | None = None
    other_databases: tuple[str, ...] = ()
    process: bool = False
    rate_limit: float | None = None
    """Attempts a second."""
    rate_limit_per_key: float | None = None
    aliases: tuple[str, ...] = ()

    @property
    def has_rate(self) -> bool:
        return bool(self.rate_limit or self.rate_limit_per_key)


@dataclass(frozen=True, eq=False)
class ActivitySpec:
    name: str
    function: Function
    """The function as written, never bound to an instance."""
    is_method: bool
    signature: Signature
    behaviour: Behaviour
    declared: Options
    overrides: Options = field(default_factory=dict)
    given: Options = field(default_factory=dict)
    """The overrides as the app wrote them."""
    instance: object = None
    """The object whose attribute this method was read as."""

    def option(self, name: str) -> Any:
        return self.overrides.get(name, self.declared.get(name))

    def options(self, defaults: Options) -> Options:
        options = opt.layered(defaults, self.declared, self.overrides)
        if self.behaviour.process and not options.get("heartbeat_timeout"):
            options["auto_heartbeat"] = True  # Or no cancellation would reach it.
        return options

    def options_to_run(self, defaults: Options) -> Options:
        """The options, or an error if a call lacks one that it needs."""
        options = self.options(defaults)
        if self.behaviour.remote and not options.get("task_queue"):
            raise ConfigurationError(f"{self.name} is remote, so it needs a task_queue.")
        if not opt.has_timeout(options):
            raise ConfigurationError(opt.needs_timeout(self.name))
        return options
