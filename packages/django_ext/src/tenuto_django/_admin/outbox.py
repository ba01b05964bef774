"""The outbox's waiting and failed requests."""

from datetime import UTC, datetime
from typing import Any

from django.http import HttpRequest

from tenuto import TenutoError
from tenuto._outbox.inspection import label, locate, open_tables, total
from tenuto_django import temporal
from tenuto_django._admin.pages import Page

_MOST_SHOWN = 100


class OutboxAdmin(Page):
    template = "tenuto/outbox.html"

    def show(self, request: HttpRequest) -> dict[str, Any]:
        with open_tables(temporal._application) as tables:
            entries = [
                (label(name, entry.id), entry, datetime.fromtimestamp(entry.created_ms / 1000, UTC))
                for failed in (True, False)
                for name, table in tables.items()
                for entry in table.entries(failed=failed, limit=_MOST_SHOWN)
            ]
            return {"entries": entries, "counts": total(tables), "most": _MOST_SHOWN}

    def act(self, request: HttpRequest) -> None:
        id = request.POST.get("id", "")
        with open_tables(temporal._application) as tables:
            table, row_id = locate(tables, id)
            if not table.retry(row_id):
                raise TenutoError(f"Request {id} has gone, or is being sent just now.")
        self.record(request, id, "It will be sent again.")
