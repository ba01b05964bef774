"""One app: its configuration, its framework, and what is discovered in its modules."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple, Protocol

from temporalio.converter import DataConverter
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from tenuto._app.call_steps import CallStep
from tenuto._app.configuration import Configuration
from tenuto._app.connection import Connection
from tenuto._app.environment import Environment, environments
from tenuto._app.framework import Framework
from tenuto._base.errors import ConfigurationError
from tenuto._base.lazy import lazy
from tenuto._base.settings.endpoint import Endpoint
from tenuto._base.settings.model import Settings
from tenuto._database.open_writes import watch_sqlalchemy
from tenuto._database.stores import Databases
from tenuto._definitions.defaults import read_defaults
from tenuto._definitions.discovery import import_modules
from tenuto._definitions.registry import Registry
from tenuto._injection.providers import ProviderSource
from tenuto._injection.wiring import Wiring
from tenuto._payloads.frozen_time import watch_freezegun
from tenuto._workflow.sandbox import build_runner


class Health(NamedTuple):
    """How the worker in this process stands."""

    live: bool
    """The worker is running, or waiting for the server. False calls for a restart."""
    ready: bool
    """The worker is polling, and the server answers."""


class RunningWorker(Protocol):
    @property
    def health(self) -> Health: ...

    def takes_eagerly(self, start: Mapping[str, object]) -> bool: ...


class Application:
    """Each part is made on first use."""

    environment: Environment

    def __init__(
        self,
        load_settings: Callable[[], Settings],
        framework: Framework,
        go_offline: Callable[["Application"], Connection],
        features: Sequence[CallStep],
    ) -> None:
        self.features = features
        self._go_offline = go_offline
        self._load_settings = load_settings
        self.configuration = Configuration(load_settings, framework, features)
        self.framework = framework
        self.latest_worker: RunningWorker | None = None
        self.is_worker_process = False
        environments.enrol(self)
        watch_sqlalchemy()
        watch_freezegun()

    @property
    def settings(self) -> Settings:
        return self.configuration.settings

    @property
    def endpoint(self) -> Endpoint:
        return self.configuration.endpoint

    @property
    def converter(self) -> DataConverter:
        return self.configuration.converter

    @property
    def connection(self) -> Connection:
        if self.is_offline:
            return self._offline_connection
        return self.environment.connection_for(self.configuration)

    @lazy
    def _offline_connection(self) -> Connection:
        return self._go_offline(self)

    @property
    def is_offline(self) -> bool:
        """Whether the setting `in_tests` keeps it from any server just now."""
        is_kept_away = self.settings.in_tests != "connect" and not self.environment.is_test
        return is_kept_away and self.framework.is_under_test()

    @lazy
    def registry(self) -> Registry:
        settings = self.settings
        names = [*self.framework.modules(), *settings.modules]
        served_by_hand = {
            type(handler)
            for each in (settings, *settings.queues.values())
            for handler in each.worker_options.get("nexus_service_handlers", ())
        }
        defaults = read_defaults(settings.activity_defaults)
        return Registry(names, settings.task_queue, defaults, served_by_hand)

    @lazy
    def databases(self) -> Databases | None:
        return self.framework.databases(self.settings.database)

    def require_databases(self) -> Databases:
        if self.databases is None:
            raise ConfigurationError(
                "The outbox, batched jobs and transactional activities need the database setting: "
                "the app's SQLAlchemy engine or session factory."
            )
        return self.databases

    @lazy
    def wiring(self) -> Wiring:
        own = ProviderSource(self.framework)
        return Wiring(self.registry.activities, self.settings.container, own)

    @lazy
    def sandbox(self) -> SandboxedWorkflowRunner:
        guarded = import_modules(self.settings.guarded_modules, "guarded_modules")
        guarded += self.registry.workflow_modules
        return build_runner(guarded, self.framework.forbidden_calls)

    @property
    def queues(self) -> list[str]:
        """The queues that a worker can serve."""
        return sorted(self.registry.queues | self.settings.queues.keys() | self.framework.queues())

    @property
    def starts_dev_server(self) -> bool:
        return self.settings.dev_server and not self.environment.is_test

    def reset(self) -> None:
        """Forget all that was made from the settings, and read them again on next use."""
        self.configuration = Configuration(self._load_settings, self.framework, self.features)
        for name, attribute in vars(Application).items():
            if isinstance(attribute, lazy):
                vars(self).pop(name, None)

    def override(self, **changes: object) -> None:
        """Change settings until the next `reset`."""
        settings = self.settings.model_copy(update=changes)
        self.reset()
        self.configuration = Configuration(lambda: settings, self.framework, self.features)


class InNamespace(Application):
    """An app as a client of another namespace sees it. It follows the app into a test."""

    def __init__(self, home: Application, namespace: str) -> None:
        self._home = home
        self._namespace = namespace
        self.latest_worker = None

    def __getattr__(self, name: str) -> object:
        if name == "configuration":
            return self._home.configuration.in_namespace(self._namespace)
        return getattr(self._home, name)

    @property
    def registry(self) -> Registry:
        return self._home.registry


current_app: ContextVar[Application | None] = ContextVar("tenuto_app", default=None)
"""The app of the running attempt."""
