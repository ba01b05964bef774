"""The page of one workflow or job."""

import json
from collections.abc import Sequence
from contextlib import suppress

from tenuto._app.rpc_errors import unless_gone
from tenuto._base.errors import TenutoError, WorkflowNotFoundError
from tenuto._client.diagnosis import Diagnosis
from tenuto._dashboard import steering, wording
from tenuto._dashboard.forms import Form, Kind, TypedForm
from tenuto._dashboard.headlines import headline
from tenuto._dashboard.pages import log, outbox
from tenuto._dashboard.visits import Context, Redirect, View, Visit
from tenuto._inspection.reports import Report, Step, Summary
from tenuto._inspection.resetting import LaterStepsError
from tenuto._inspection.situations import Situation, Situations

_MOST_STEPS = 300
_MOST_CHARACTERS = 20_000
_LATEST_ACTIONS = 5
_DONE = {"signal": "Sent", "update": "Applied", "query": "Asked"}


def show(visit: Visit, posted: Form | None = None, answer: str = "") -> View:
    id = visit.asked("id")
    context: Context = {"id": id, "unsent": outbox.unsent(visit, id)}
    with suppress(WorkflowNotFoundError):
        context |= _details(visit, visit.inspector.report(id, _run_id(visit) or None), posted)
    context |= {"answer": _shortened(answer), "actions": log.actions_on(visit, id, _LATEST_ACTIONS)}
    return View("run", id, context)


def act(visit: Visit) -> View | Redirect:
    id = visit.asked("id")
    match visit.posted("action"):
        case "signal" | "update" | "query" as kind:
            return _send(visit, kind) or Redirect("run", {"id": id})
        case action:
            run_id = _run_id(visit) or visit.inspector.summary(id).run_id
            asking = steering.steer(visit, [(id, run_id)], is_selection=False)
            is_gone = action == "erase" and not any(note.is_error for note in visit.notes)
            return asking or (Redirect("work", {}) if is_gone else Redirect("run", {"id": id}))


def _run_id(visit: Visit) -> str:
    """After a click, it is that of the run that the page showed."""
    return visit.posted("run") or visit.asked("run")


def _details(visit: Visit, found: Report, posted: Form | None) -> Context:
    run, steps = found.summary, _most_telling(found.timeline)
    situation, unserved = visit.run(_situation(visit, run))
    forms = _forms(visit, run)
    messages = [each.name for each in forms if each.kind != "query" and each.name]
    if posted:  # It takes the place of its blank copy.
        forms = [posted, *(f for f in forms if (f.kind, f.name) != (posted.kind, posted.name))]
    return _offers(visit, situation) | {
        "report": found,
        "state": situation.state,
        "headline": headline(found, situation, messages, visit.time_zone),
        "unserved": unserved,
        "input": _shortened(found.input_as_json) if found.input else "",
        "result": _shortened(found.result_as_json),
        "steps": [_drawn(step, found) for step in steps],
        "steps_left_out": len(found.timeline) - len(steps),
        "forms": forms,
        "other_runs": _other_runs(visit, run),
    }


def _send(visit: Visit, kind: Kind) -> View | None:
    """Send a form's message. If that fails, the page shows the form as it was filled in."""
    inspector, name = visit.inspector, visit.posted("name").strip()
    id, run_id, form = visit.asked("id"), _run_id(visit) or None, Form(kind)
    signature = (inspector.signatures(inspector.summary(id, run_id).workflow, kind) or {}).get(name)
    if signature and "arguments" not in (visit.form or {}):
        form = TypedForm(kind, name, signature, visit.time_zone)
    call = (id, run_id, name, form.read({key: visit.posted(key) for key in visit.form or {}}))
    if form.errors:
        return show(visit, form)
    answer = "null"
    try:
        if kind == "query":
            answer = inspector.query(*call)
        elif kind == "update":
            answer = inspector.update(*call, token=form.token)
        else:
            inspector.signal(*call, token=form.token)
    except TenutoError as error:
        form.errors[""] = str(error)
        return show(visit, form)
    visit.report("workflow", id, f"{_DONE[kind]} “{wording.label(name)}”.")
    if (value := json.loads(answer)) is None and kind != "query":
        return None
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return show(visit, answer="Nothing." if value in (None, "") else text)


def _forms(visit: Visit, run: Summary) -> list[Form]:
    found: list[Form] = []
    kinds: tuple[Kind, ...] = ("query",) if run.closed else ("signal", "update", "query")
    for kind in () if run.is_standalone else kinds:
        signatures = visit.inspector.signatures(run.workflow, kind)
        found += [Form(kind)] * (signatures is None)
        found += [TypedForm(kind, *each, visit.time_zone) for each in (signatures or {}).items()]
    return found


async def _situation(visit: Visit, run: Summary) -> tuple[Situation, str | None]:
    """Also says if a run that only waits has no worker to go on with."""
    sdk = visit.app.connection.client
    found = await unless_gone(sdk.get_workflow_handle(run.id, run_id=run.run_id).describe())
    if not found:
        return Situation(run, run.status), None
    is_idle = not (run.closed or run.stuck)
    unserved = await Diagnosis(sdk).queue(found.task_queue) if is_idle else None
    return await Situations(visit.app).of(found), unserved


def _offers(visit: Visit, situation: Situation) -> Context:
    run, state = situation.summary, situation.state
    if not visit.may("change", "workflow") or run.is_standalone:
        return {}
    if not run.closed:
        return {"offers": ["cancel", "terminate"]}
    has_failed, obstacle = state in ("failed", "timed out"), None
    may_retry = has_failed or (run.job and state not in ("completed", "superseded"))
    if has_failed and not run.job:
        obstacle = visit.run(steering.obstacle_to_a_retry(visit, run.id, run.run_id))
        obstacle = None if isinstance(obstacle, LaterStepsError) else obstacle
    offers = ["retry"] * bool(may_retry and not obstacle) + ["discard"] * has_failed
    return {"offers": offers + ["erase"] * visit.may("delete", "workflow"), "obstacle": obstacle}


def _other_runs(visit: Visit, own: Summary) -> list[Situation]:
    with suppress(TenutoError):  # The page is still useful without them.
        others = (run for run in visit.inspector.runs(own.id) if run.run_id != own.run_id)
        return [Situation(run, run.status) for run in others]
    return []


def _drawn(step: Step, whole: Report) -> Context:
    """A step's row, with its bar in percent of the run's length."""
    scale = 100 / max(whole.seconds, 0.001)
    width = max(step.seconds * scale, 1)
    kind, name = wording.step_in_words(step, whole.summary.started)
    x = min(step.offset_seconds * scale, 100 - width)
    return {"step": step, "kind": kind, "name": name, "x": x, "width": width}


def _most_telling(steps: Sequence[Step]) -> list[Step]:
    """The latest steps, preceded by any earlier ones that are being retried."""
    troubled = [step for step in steps[:-_MOST_STEPS] if step.status == "retrying"]
    return [*troubled[:_MOST_STEPS], *steps[-_MOST_STEPS:]]


def _shortened(text: str) -> str:
    more = len(text) - _MOST_CHARACTERS
    return f"{text[:_MOST_CHARACTERS]}… ({more:,} more characters)" if more > 0 else text
