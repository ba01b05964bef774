"""The outbox's waiting and failed requests."""

from django.http import HttpRequest

from tenuto_django._admin.pages import Page, inspector

_MOST_SHOWN = 100


class OutboxAdmin(Page):
    template = "tenuto/outbox.html"

    def show(self, request: HttpRequest) -> dict[str, object]:
        return {"outbox": inspector().outbox(_MOST_SHOWN), "most": _MOST_SHOWN}

    def act(self, request: HttpRequest) -> None:
        id = request.POST.get("id", "")
        inspector().retry_request(id)
        self.record(request, id, "It will be sent again.")
