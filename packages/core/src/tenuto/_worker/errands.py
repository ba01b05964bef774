"""What a worker does for a workflow's task before the server hears how that task went."""

import asyncio
import logging
from contextvars import ContextVar

from tenuto._app.application import Application
from tenuto._sdk.bridge import WorkflowActivationCompletion
from tenuto._workflow.run_state import Errand

logger = logging.getLogger("tenuto.workflow")

# A workflow's task has ten seconds, unless its start said otherwise.
_PATIENCE_SECONDS = 8

is_an_errand: ContextVar[bool] = ContextVar("tenuto_errand", default=False)


class Errands(dict[str, list[Errand]]):
    """The errands that activations have left, by run id."""

    def __init__(self, app: Application) -> None:
        self._app = app

    async def run(self, completion: WorkflowActivationCompletion) -> None:
        errands = self.pop(completion.run_id, None)
        if not errands or completion.HasField("failed"):
            return
        is_an_errand.set(True)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                for errand in errands:
                    await errand(self._app)
        except Exception as error:
            logger.warning("The task of the run %s will be retried: %r", completion.run_id, error)
            completion.failed.failure.message = f"Its worker met {type(error).__name__}."
