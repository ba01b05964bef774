"""The outbox's waiting and failed requests."""

from tenuto._base.errors import ConfigurationError, TenutoError
from tenuto._base.plurals import counted
from tenuto._dashboard import steps
from tenuto._dashboard.pages import log
from tenuto._dashboard.visits import Context, Redirect, View, Visit
from tenuto._dashboard.wording import request_in_words
from tenuto._inspection import outbox
from tenuto._inspection.outbox import OutboxRequest

_MOST_SHOWN = 100


@outbox.outage_explained()
def show(visit: Visit) -> View:
    context: Context = {
        "outbox": visit.inspector.outbox(_MOST_SHOWN) if visit.app.databases else None,
        "most": _MOST_SHOWN,
        "actions": log.latest_in(visit, "outboxrequest"),
    }
    return View("outbox", "Outbox", context)


@outbox.outage_explained()
def act(visit: Visit) -> View | Redirect:
    request = outbox.find(visit.app, visit.posted("id"))
    what = f"{request_in_words(request.kind)} (request {request.id})"
    is_foreign = request.namespace != visit.app.connection.endpoint.namespace
    match visit.posted("action"):
        case "discard" if not visit.posted("sure"):
            subjects = [f"The {what} for {request.workflow_id}"]
            return steps.question(
                visit, "Discard", "Discard this? It will never be sent.", subjects
            )
        case "discard":
            visit.inspector.discard_request(request.id)
            visit.report("outboxrequest", request.workflow_id, f"Discarded its {what}.")
        case "retry" if is_foreign and not visit.posted("sure"):
            asked = f"Move all requests for this id from the namespace “{request.namespace}”?"
            return steps.question(visit, "Move", asked, [request.workflow_id])
        case "retry":
            count = counted(visit.inspector.retry_request(request.id), "request")
            said = f"Moved {count} here." if is_foreign else f"Its {what} will be sent again."
            visit.report("outboxrequest", request.workflow_id, said)
        case _:
            raise TenutoError("Nothing was done.")
    return Redirect("outbox", {})


def unsent(visit: Visit, workflow_id: str) -> tuple[list[OutboxRequest], str]:
    """What is still in the outbox for that id, or else why that is not known."""
    try:
        with outbox.outage_explained():
            return visit.inspector.requests(workflow_id), ""
    except ConfigurationError:  # An app may have no tables for an outbox.
        return [], ""
    except TenutoError as error:
        return [], str(error)
