"""Building a `Temporal` from a framework."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

from tenuto._api.temporal import Temporal, make_application
from tenuto._app.application import Application
from tenuto._app.framework import Framework
from tenuto._base.errors import ConfigurationError
from tenuto._base.settings.sources import load_settings
from tenuto._worker.embedded import Worker


class Extension(Temporal):
    """A `Temporal` whose activities run inside a framework.

    `settings` are by their lower-case names. A mapping is checked at once. A function that returns
    one is called on first use, for a framework whose configuration is not ready yet.
    """

    def __init__(
        self,
        framework: Framework,
        settings: Mapping[str, object] | Callable[[], Mapping[str, object]],
    ) -> None:
        spell = framework.spell_setting
        if callable(settings):
            self._own = make_application(lambda: load_settings(settings(), spell), framework)
        else:
            loaded = load_settings(settings, spell)
            self._own = make_application(lambda: loaded, framework)
        if framework.has_one_app:
            Temporal._of_the_project = self


class Chooser(Temporal):
    """A `Temporal` that stands for one of several, as an extension that serves many apps does.

    `candidates` gives those that could be meant just now, the oldest first. Under the test kit the
    newest is meant. Otherwise more than one is an error, which ends with `how_to_choose`.
    """

    def __init__(self, candidates: Callable[[], Sequence[Temporal]], how_to_choose: str) -> None:
        self._candidates = candidates
        self._how_to_choose = how_to_choose

    @property
    def _application(self) -> Application:
        *others, newest = (each._application for each in self._candidates())
        if others and not newest.environment.is_test:
            raise ConfigurationError(f"This Temporal serves several apps. {self._how_to_choose}")
        return newest

    @property
    def _application_under_test(self) -> Application:
        return self._candidates()[-1]._application


def reload_settings(temporal: Extension) -> None:
    """Forget all that was made from the settings, and call their function again on next use."""
    temporal._application.reset()


def worker_in_app(temporal: Temporal) -> AbstractAsyncContextManager[object]:
    """A worker for the app's lifespan. It waits for a server that is down, while the app serves.

    It does nothing under the test kit or `in_tests`, and in the `worker` command.
    """
    app = temporal._application
    is_unwanted = app.is_worker_process or app.environment.is_test or app.is_offline
    return nullcontext() if is_unwanted else Worker(app, (), patient=True)
