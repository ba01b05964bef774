"""The outbox's waiting and failed requests."""

from datetime import UTC, datetime
from typing import Any

from django.http import HttpRequest

from tenuto import TenutoError
from tenuto._database.outbox_table import OutboxTable
from tenuto._outbox.inspection import label, locate, open_tables, retry, total
from tenuto_django import temporal
from tenuto_django._admin.pages import Page

_MOST_SHOWN = 100
_LISTS = (OutboxTable.failures, OutboxTable.in_other_namespaces, OutboxTable.waiting)


class OutboxAdmin(Page):
    template = "tenuto/outbox.html"

    def show(self, request: HttpRequest) -> dict[str, Any]:
        with open_tables(temporal._application) as tables:
            entries = [
                (label(name, entry.id), entry, datetime.fromtimestamp(entry.created_ms / 1000, UTC))
                for listed in _LISTS
                for name, table in tables.items()
                for entry in listed(table, _MOST_SHOWN)
            ]
            counts = total(tables)
        namespace = temporal._application.connection.endpoint.namespace
        return {"entries": entries, "counts": counts, "most": _MOST_SHOWN, "namespace": namespace}

    def act(self, request: HttpRequest) -> None:
        id = request.POST.get("id", "")
        with open_tables(temporal._application) as tables:
            if not retry(*locate(tables, id)):
                raise TenutoError(f"Request {id} has gone, or is being sent just now.")
        self.record(request, id, "It will be sent again.")
