"""How far a run's map has come, and what semaphores it waits for. A query reads them.

The query is taken out of each activation before the SDK sees it, so the workflow's handlers and
the app's interceptors never meet it.
"""

import dataclasses
import json
from dataclasses import dataclass, field

from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.bridge.proto.workflow_commands import WorkflowCommand

from tenuto._sdk.workflows import notes_of_this_run

STATE = "tenuto.live.v1"
HOLDERS = "tenuto.semaphore.holders.v1"
NOTE = "live"


def line_id(key: str) -> str:
    return f"tenuto-semaphore:{key}"


@dataclass(frozen=True)
class Progress:
    """How far a workflow has come."""

    done: float
    """How many of its items are done."""
    total: float | None = None
    """How many there are, if that is known."""
    message: str = ""
    """What it is doing. A map gives its activity's name."""


@dataclass
class Live:
    progress: Progress | None = None
    semaphores: list[str] = field(default_factory=list)
    """The keys that it waits for."""

    @classmethod
    def of_this_run(cls) -> "Live":
        """A runner of the app's own makes none, and nothing can read that one."""
        live: Live = notes_of_this_run().setdefault(NOTE, cls())
        return live

    @staticmethod
    def take_queries(activation: WorkflowActivation) -> list[str]:
        """Returns their ids."""
        ours = [job for job in activation.jobs if job.query_workflow.query_type == STATE]
        ids = [job.query_workflow.query_id for job in ours]
        for job in ours:
            activation.jobs.remove(job)
        return ids

    def answer(self, query_id: str) -> WorkflowCommand:
        command = WorkflowCommand()
        command.respond_to_query.query_id = query_id
        payload = command.respond_to_query.succeeded.response
        payload.metadata["encoding"] = b"json/plain"
        payload.data = json.dumps(dataclasses.asdict(self)).encode()
        return command
