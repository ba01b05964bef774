"""Actions on runs that a person has chosen one by one."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from tenuto._app.rpc_errors import unless_gone
from tenuto._base.errors import TenutoError, UnavailableError
from tenuto._base.plurals import counted
from tenuto._dashboard import steps
from tenuto._dashboard.visits import Note, View, Visit
from tenuto._dashboard.wording import plainly
from tenuto._features.jobs.names import activity_of
from tenuto._inspection import retrying
from tenuto._inspection.erasing import NEVER_REACHED, Eraser, Run
from tenuto._inspection.listings import PAGE_SIZE
from tenuto._inspection.resetting import LaterStepsError, plan_reset

Runs: TypeAlias = Sequence[tuple[str, str]]
"""Each is an id and a run id."""


class Change(NamedTuple):
    verb: str
    past: str
    warning: str


CHANGES = {
    "retry": Change(
        "Retry",
        "Retried",
        "A job runs again with the same input, and a workflow goes on from its failed step.",
    ),
    "discard": Change(
        "Discard", "Discarded", "What is discarded is given up, and needs no more attention."
    ),
    "cancel": Change(
        "Cancel", "Cancelled", "What is cancelled is asked to stop, and may clean up first."
    ),
    "terminate": Change(
        "Terminate",
        "Terminated",
        "What is terminated ends at once with no clean-up, so nothing is refunded or released.",
    ),
    "erase": Change(
        "Erase",
        "Erased",
        "Its history and its data are deleted for good. Only what has ended can be erased. "
        + NEVER_REACHED,
    ),
}


def steer(visit: Visit, runs: Runs, *, is_selection: bool) -> View | None:
    """Carry out the posted action, or ask first."""
    name = visit.posted("action")
    if not (0 < len(runs) <= 2 * PAGE_SIZE and name in CHANGES):
        raise TenutoError("Nothing was done. Tick at least one row, and choose what to do.")
    if name == "erase" and (is_selection or not visit.may("delete", "workflow")):
        raise TenutoError("You may not erase this.")
    change, done, refusals = CHANGES[name], list[str](), list[str]()
    if not visit.posted("sure"):
        return _ask(visit, name, runs, is_selection=is_selection)
    try:
        for id, run_id in runs:
            try:
                _do(visit, name, id, run_id, is_selection=is_selection)
                done.append(id)
            except UnavailableError:
                raise  # Each remaining run would time out too.
            except TenutoError as error:
                refusals.append(_in_words(error))
    finally:
        for id in done:
            visit.record("workflow", id, f"{change.past} it.")
        if done:
            what = f"“{done[0]}”" if len(done) == 1 else counted(len(done), "run")
            visit.notes.insert(0, Note(f"{change.past} {what}."))
    steps.note_refusals(visit, len(refusals), refusals)
    return None


async def obstacle_to_a_retry(visit: Visit, id: str, run_id: str) -> TenutoError | None:
    """Why a workflow can't go on from its failed step. A job that has ended always can."""
    sdk = visit.app.connection.client
    run = await unless_gone(sdk.get_workflow_handle(id, run_id=run_id or None).describe())
    if run and not run.close_time:
        return TenutoError(f"{id!r} has not failed.")
    try:
        if run and not activity_of(run.workflow_type):
            await plan_reset(sdk, run, despite_later_steps=False)
    except TenutoError as error:
        return error
    return None


def signed(visit: Visit) -> str:
    return f"By {visit.user}, in the dashboard"


def left_by(eraser: Eraser) -> list[str]:
    return ["The lists take about a minute to follow.", *eraser.out_of_reach, NEVER_REACHED]


def _ask(visit: Visit, name: str, runs: Runs, *, is_selection: bool) -> View | None:
    ids, refusals, (verb, _, warning) = [], [], CHANGES[name]
    for id, run_id in runs:
        obstacle = visit.run(obstacle_to_a_retry(visit, id, run_id)) if name == "retry" else None
        if isinstance(obstacle, LaterStepsError) and not is_selection:
            warning, obstacle = f"{obstacle.doubt} Go on only if it has not.", None
        if obstacle:
            refusals.append(_in_words(obstacle))
        else:
            ids.append(id)
    steps.note_refusals(visit, len(refusals), refusals)
    asked = f"{verb} {'this' if len(ids) == 1 else 'these'}? {warning}"
    return steps.question(visit, verb, asked, ids) if ids else None


def _do(visit: Visit, name: str, id: str, run_id: str, *, is_selection: bool) -> None:
    sdk = visit.app.connection.client
    if name == "retry":
        statuses = retrying.FAILED if is_selection else retrying.FAILED_OR_STOPPED
        visit.run(
            retrying.retry_run(sdk, id, run_id, statuses, despite_later_steps=not is_selection)
        )
    elif name == "discard":
        visit.run(retrying.discard(sdk, id, run_id))
    elif name == "erase":
        eraser = Eraser(visit.app)
        visit.run(eraser.erase_run(Run(id, run_id)))
        visit.notes.append(Note(" ".join(left_by(eraser))))
    else:
        stop = visit.inspector.cancel if name == "cancel" else visit.inspector.terminate
        stop(id, run_id or None, signed(visit))


def _in_words(obstacle: TenutoError) -> str:
    if isinstance(obstacle, LaterStepsError):
        return f"{obstacle.doubt} Retry it on its own page."
    return plainly(str(obstacle))
