"""The outbox's waiting and failed requests."""

from contextlib import suppress

from django.http import HttpRequest, HttpResponse

from tenuto import ConfigurationError, ext
from tenuto_django._admin.pages import Context, Page, inspector
from tenuto_django._admin.wording import REQUESTS, detail_url

_MOST_SHOWN = 100
_STATES = {"waiting": "Waiting", "failed": "Failed", "missed": "Found no workflow"}


class OutboxAdmin(Page):
    template = "tenuto/outbox.html"

    def show(self, request: HttpRequest) -> Context:
        outbox = inspector().outbox(_MOST_SHOWN)
        rows = [
            _in_words(each)
            | {"url": each.kind in REQUESTS and detail_url(self.admin_site.name, each.workflow_id)}
            for each in outbox.requests
        ]
        return {"outbox": outbox, "rows": rows, "most": _MOST_SHOWN}

    def act(self, request: HttpRequest) -> HttpResponse | None:
        id = request.POST.get("id", "")
        if request.POST.get("action") != "discard":
            inspector().retry_request(id)
            self.record(request, id, "It will be sent again.")
            return None
        subject = f"Request {id}, for {request.POST.get('subject', 'its workflow')}"
        question = self.confirm(request, "Discard", "It will never be sent.", [subject])
        if not question:
            inspector().discard_request(id)
            self.record(request, id, "Discarded it.")
        return question


def unsent(workflow_id: str) -> list[Context]:
    """What is still in the outbox for that id. A project may have no tables for one."""
    with suppress(ConfigurationError):
        return [*map(_in_words, inspector().requests(workflow_id))]
    return []


def _in_words(entry: ext.OutboxRequest) -> Context:
    what = REQUESTS.get(entry.kind, "change of a schedule")
    return {"entry": entry, "what": what, "state": _STATES.get(entry.state, entry.state)}
