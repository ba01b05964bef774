"""The namespace's schedules."""

from temporalio.client import ScheduleDescription

from tenuto._base.errors import TenutoError
from tenuto._dashboard import filters, steering, wording
from tenuto._dashboard.pages import log
from tenuto._dashboard.visits import Context, Redirect, View, Visit
from tenuto._inspection.overview import is_missing_runs


def show(visit: Visit) -> View:
    schedules, next_page = visit.inspector.schedules(visit.asked("page"))
    context: Context = {
        "schedules": [_row(visit, each) for each in schedules],
        "actions": log.latest_in(visit, "schedule"),
    }
    return View("schedules", "Schedules", context | filters.paging(visit, next_page))


def act(visit: Visit) -> Redirect:
    id = visit.posted("id")
    match visit.posted("action"):
        case "pause" | "resume" | "run" as action:
            said = visit.inspector.steer_schedule(id, action, steering.signed(visit))
            visit.report("schedule", id, said)
        case _:
            raise TenutoError("Nothing was done.")
    return Redirect("schedules", visit.query)


def trouble_of(found: ScheduleDescription) -> str:
    """What is wrong with a schedule that is missing runs, to follow its name."""
    if found.schedule.state.paused:
        return "has paused itself, since a run of it failed."
    if found.info.running_actions:
        return "is skipping runs, since an earlier one has not ended."
    return "has missed its latest run."


def _row(visit: Visit, found: ScheduleDescription) -> Context:
    action, recent = found.schedule.action, found.info.recent_actions
    is_in_trouble = visit.run(is_missing_runs(visit.app.connection.client, found))
    return {
        "found": found,
        "type": wording.type_in_words(getattr(action, "workflow", "")),
        "when": wording.when_it_runs(found.schedule.spec),
        "prefix": f"{getattr(action, 'id', found.id)}-",
        "last": recent[-1] if recent else None,
        "trouble": f"It {trouble_of(found)}" * is_in_trouble,
    }
