"""The outbox's waiting and failed requests."""

from contextlib import suppress

from tenuto._base.errors import ConfigurationError, TenutoError
from tenuto._dashboard import steps
from tenuto._dashboard.pages import log
from tenuto._dashboard.visits import Context, Redirect, View, Visit
from tenuto._dashboard.wording import request_in_words
from tenuto._inspection import outbox
from tenuto._inspection.outbox import OutboxRequest

_MOST_SHOWN = 100


def show(visit: Visit) -> View:
    context: Context = {
        "outbox": visit.inspector.outbox(_MOST_SHOWN) if visit.app.databases else None,
        "most": _MOST_SHOWN,
        "actions": log.latest_in(visit, "outboxrequest"),
    }
    return View("outbox", "Outbox", context)


def act(visit: Visit) -> View | Redirect:
    request = outbox.find(visit.app, visit.posted("id"))
    what = f"{request_in_words(request.kind)} (request {request.id})"
    match visit.posted("action"):
        case "discard" if not visit.posted("sure"):
            subjects = [f"The {what} for {request.workflow_id}"]
            return steps.question(
                visit, "Discard", "Discard this? It will never be sent.", subjects
            )
        case "discard":
            visit.inspector.discard_request(request.id)
            visit.report("outboxrequest", request.workflow_id, f"Discarded its {what}.")
        case "retry":
            visit.inspector.retry_request(request.id)
            visit.report("outboxrequest", request.workflow_id, f"Its {what} will be sent again.")
        case _:
            raise TenutoError("Nothing was done.")
    return Redirect("outbox", {})


def unsent(visit: Visit, workflow_id: str) -> list[OutboxRequest]:
    """What is still in the outbox for that id. An app may have no tables for one."""
    with suppress(ConfigurationError):
        return visit.inspector.requests(workflow_id)
    return []
