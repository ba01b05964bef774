"""Database queries in workflow code, which fail in ways that don't name the cause."""

import functools
import itertools
import traceback

from temporalio import workflow

_ORM_PACKAGES = ("django.db.", "sqlalchemy.", "flask_sqlalchemy.")
# What they raise on finding a workflow's event loop, or no app context.
_SYMPTOMS = {"SynchronousOnlyOperation", "NotImplementedError", "RuntimeError"}


def refuse_database_query(error: Exception) -> None:
    if type(error).__name__ not in _SYMPTOMS:
        return
    frames = list(traceback.walk_tb(error.__traceback__))
    for caller, (frame, _) in itertools.pairwise(frames):
        if frame.f_globals.get("__name__", "").startswith(_ORM_PACKAGES):
            with workflow.unsafe.sandbox_unrestricted():
                [call] = traceback.StackSummary.extract([caller])
            raise workflow.NondeterminismError(
                f"`{call.line}` ({call.filename}, line {call.lineno}) uses the database in a "
                "workflow, which would break replay. Move it into an activity."
            ) from error


@functools.cache
def guard_sqlalchemy() -> None:
    """Django's ORM refuses to run in a workflow. SQLAlchemy has to be told."""
    from sqlalchemy import Pool, event

    @event.listens_for(Pool, "checkout")
    def refuse(*_: object) -> None:
        if workflow.in_workflow():
            raise RuntimeError("A workflow asked for a database connection.")
