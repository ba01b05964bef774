"""The list of workflows and jobs, and what can be done to all that match."""

from tenuto._base.errors import TenutoError
from tenuto._base.plurals import counted
from tenuto._dashboard import filters, steering, steps, wording
from tenuto._dashboard.visits import Context, Note, Redirect, View, Visit
from tenuto._inspection import sweeps
from tenuto._inspection.erasing import Eraser
from tenuto._inspection.listings import ALL_JOBS
from tenuto._inspection.searching import Search


def show(visit: Visit) -> View:
    search, inspector = filters.search_of(visit), visit.inspector
    types = filter(
        None, [*inspector.workflow_names(), ALL_JOBS, *inspector.job_types(), search.type]
    )
    context: Context = {
        "search": search,
        "types": {name: wording.type_in_words(name) for name in types} | {ALL_JOBS: "All jobs"},
        "offers": _offers(visit, search),
    }
    try:
        rows, next_page = visit.run(search.page(visit.asked("page")))
    except TenutoError as error:  # The filters stay, so that they can be corrected.
        context |= {"search_problem": str(error)} | filters.paging(visit, "")
    else:
        context |= {"rows": rows} | filters.paging(visit, next_page)
    return View("work", "Workflows and jobs", context)


def act(visit: Visit) -> View | Redirect:
    if name := visit.posted("all"):
        asking = _change_all(visit, name)
    else:
        chosen = (each.partition(" ") for each in (visit.form or {}).get("chosen", ()))
        runs = [(id, run_id) for run_id, _, id in chosen]
        asking = steering.steer(visit, runs, is_selection=True)
    if not asking and visit.posted("from") == "jobs":
        return Redirect("jobs", {k: v for k, v in visit.query.items() if k.startswith("context.")})
    return asking or Redirect("work", visit.query)


def _offers(visit: Visit, search: Search) -> list[str]:
    """The actions for all that match. To stop all of an app's work takes a command."""
    if not visit.may("change", "workflow") or search.status not in ("", "Running", "Failed"):
        return []
    if search.status == "Failed":
        return ["retry", "discard"]
    others = (search.status, search.type, search.id_prefix, *search.attributes.values())
    if search.context and not any(others) and visit.may("delete", "workflow"):
        return ["cancel", "terminate", "erase"]
    return ["cancel", "terminate"] if filters.in_words(search) else []


def _change_all(visit: Visit, name: str) -> View | None:
    search, eraser = filters.search_of(visit), Eraser(visit.app)
    if name not in _offers(visit, search):
        raise TenutoError("Nothing was done.")
    sweep = {
        "retry": lambda: sweeps.to_retry(search),
        "discard": lambda: sweeps.to_discard(search),
        "cancel": lambda: sweeps.to_cancel(search),
        "terminate": lambda: sweeps.to_terminate(search, steering.signed(visit)),
        "erase": lambda: sweeps.to_erase(eraser, dict(search.context)),
    }[name]()
    change, which = steering.CHANGES[name], _which(search, name)
    if not visit.posted("sure"):
        count = counted(visit.run(sweep.count()), "run")
        count += ", and any older failures that are kept" * (name == "erase")
        asked = f"{change.verb} {which}? That is up to {count}. {change.warning}"
        return steps.question(visit, change.verb, asked)

    def log(runs: str) -> None:
        subject = search.type.removeprefix(ALL_JOBS) or "Any type"
        visit.record("job", subject, f"{change.past} {runs}{filters.without_values(search)}.")

    outcome = steps.go_through(visit, sweep, f"{change.verb} {which}", log)
    if isinstance(outcome, View):
        return outcome
    left = steering.left_by(eraser) if name == "erase" else []
    visit.notes.insert(0, Note(" ".join([f"{change.past} {counted(outcome, 'run')}.", *left])))
    return None


def _which(search: Search, action: str) -> str:
    things = "work" if action == "erase" else "unfinished work"
    if search.status == "Failed":
        is_of_jobs = not search.type or search.type.startswith(ALL_JOBS)
        things = "failed jobs" if is_of_jobs else "failed workflows"
    elif search.type == ALL_JOBS:
        things = "unfinished jobs"
    return f"all {things}{filters.in_words(search)}"
