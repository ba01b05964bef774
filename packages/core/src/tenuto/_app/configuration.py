"""An app's settings, and what is made from them alone."""

from collections.abc import Callable, Sequence

from temporalio.converter import DataConverter

from tenuto._app.call_steps import CallStep
from tenuto._app.connection import Connection
from tenuto._app.framework import Framework
from tenuto._base.lazy import lazy
from tenuto._base.settings.endpoint import Endpoint, resolve_endpoint
from tenuto._base.settings.model import Settings
from tenuto._payloads.data_converter import build_converter


class Configuration:
    """Each part is made on first use. Other settings take a new one of these."""

    def __init__(
        self, load_settings: Callable[[], Settings], framework: Framework, steps: Sequence[CallStep]
    ) -> None:
        self.steps = steps
        self._load_settings = load_settings
        self._framework = framework
        self._elsewhere: dict[str, Configuration] = {}

    def in_namespace(self, name: str) -> "Configuration":
        if name not in self._elsewhere:
            settings = self.settings.model_copy(update={"namespace": name})
            self._elsewhere.setdefault(
                name, Configuration(lambda: settings, self._framework, self.steps)
            )
        return self._elsewhere[name]

    @lazy
    def settings(self) -> Settings:
        return self._load_settings()

    @lazy
    def endpoint(self) -> Endpoint:
        return resolve_endpoint(self.settings)

    @lazy
    def converter(self) -> DataConverter:
        return build_converter(self.settings, self._framework.files)

    @lazy
    def connection(self) -> Connection:
        return Connection(self.settings, self.endpoint, self.converter, self.steps)
