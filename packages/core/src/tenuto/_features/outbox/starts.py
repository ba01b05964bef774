"""Telling a worker's relays of the workflows that it begins, for which early signals may wait."""

from collections import deque
from weakref import WeakSet

from temporalio import workflow

from tenuto._app.application import Application
from tenuto._app.connection import Connection
from tenuto._features.jobs.names import activity_of
from tenuto._sdk.bridge import WorkflowActivation, WorkflowActivationCompletion
from tenuto._workflow.run_state import Errand, RunState

_MOST_KEPT = 10_000
_listening: WeakSet["Starts"] = WeakSet()


class Starts:
    """The ids that one relay has yet to look at."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.ids = deque[str](maxlen=_MOST_KEPT)
        self._last: list[str] = []
        _listening.add(self)

    def take(self) -> list[str]:
        """Each comes twice, since another relay may hold its signal at the first time."""
        earlier, self._last = self._last, [self.ids.popleft() for _ in range(len(self.ids))]
        return earlier + self._last


class Beginning(RunState):
    def __init__(self, info: workflow.Info, *, hears_events: bool) -> None:
        is_the_apps = not (
            activity_of(info.workflow_type) or info.workflow_type.startswith("tenuto.")
        )
        self._untold = info.workflow_id if is_the_apps and not info.continued_run_id else None

    def after(
        self, activation: WorkflowActivation, completion: WorkflowActivationCompletion
    ) -> Errand | None:
        id, self._untold = self._untold, None
        if id is None or activation.is_replaying or not _listening:
            return None

        async def tell(app: Application) -> None:
            for each in [*_listening]:
                if each.connection is app.connection:
                    each.ids.append(id)

        return tell
