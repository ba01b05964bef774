"""One app's settings, definitions and connection, each made on first use."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Protocol

from temporalio.converter import DataConverter
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from tenuto._client.connection import Connection
from tenuto._database.stores import Databases, Store
from tenuto._definitions.discovery import import_modules
from tenuto._definitions.references import workflow_modules
from tenuto._definitions.registry import Registry
from tenuto._errors import ConfigurationError
from tenuto._framework import Framework
from tenuto._injection.wiring import Wiring
from tenuto._lazy import lazy
from tenuto._payloads.assembly import build_converter
from tenuto._settings.endpoint import Endpoint, resolve_endpoint
from tenuto._settings.model import Settings
from tenuto._workflow.sandbox import build_runner

if TYPE_CHECKING:
    from tenuto._worker.group import WorkerGroup


class StandIn(Protocol):
    """The test kit. It catches every app in the process, so that none reaches a real server."""

    def connection_for(self, app: "Application") -> Connection: ...

    def outbox_written(self, app: "Application", store: Store) -> None: ...


class Application:
    stand_in: ClassVar[StandIn | None] = None

    def __init__(self, load_settings: Callable[[], Settings], framework: Framework) -> None:
        self._load_settings = load_settings
        self.framework = framework
        self.latest_worker: WorkerGroup | None = None

    @lazy
    def settings(self) -> Settings:
        return self._load_settings()

    @lazy
    def endpoint(self) -> Endpoint:
        return resolve_endpoint(self.settings)

    @lazy
    def registry(self) -> Registry:
        names = [*self.framework.modules(), *self.settings.modules]
        return Registry(names, self.settings.task_queue)

    @lazy
    def converter(self) -> DataConverter:
        return build_converter(self.settings)

    @property
    def connection(self) -> Connection:
        return self.stand_in.connection_for(self) if self.stand_in else self._connection

    @lazy
    def _connection(self) -> Connection:
        return Connection(self.settings, self.endpoint, self.converter)

    @lazy
    def databases(self) -> Databases | None:
        return self.framework.databases(self.settings)

    def require_databases(self) -> Databases:
        if self.databases is None:
            raise ConfigurationError(
                "The outbox and transactional activities need the database setting: "
                "the app's SQLAlchemy engine or session factory."
            )
        return self.databases

    @lazy
    def wiring(self) -> Wiring:
        sources = self.framework.dependency_sources()
        return Wiring(self.registry.activities, self.settings.container, sources)

    @lazy
    def sandbox(self) -> SandboxedWorkflowRunner:
        guarded = import_modules(self.settings.guarded_modules, "guarded_modules")
        guarded += [m for record in self.registry.workflows for m in workflow_modules(record.cls)]
        return build_runner(guarded, self.framework.forbidden_calls)

    @property
    def queues(self) -> list[str]:
        """The queues that a worker can serve."""
        return sorted(self.registry.queues | self.settings.queues.keys() | self.framework.queues())

    def reset(self) -> None:
        """Forget all that was made from the settings, and read them again on next use."""
        for name, attribute in vars(Application).items():
            if isinstance(attribute, lazy):
                vars(self).pop(name, None)

    def override(self, **changes: object) -> None:
        """Change settings until the next `reset`."""
        settings = self.settings.model_copy(update=changes)
        self.reset()
        vars(self)["settings"] = settings
