"""The namespace's schedules."""

import asyncio
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import timedelta
from typing import Any

from django.http import HttpRequest
from temporalio.client import Client

from tenuto import TenutoError
from tenuto._client.failures import translated, unless_gone
from tenuto_django import temporal
from tenuto_django._admin.pages import RPC_SECONDS, Page, signed_by

_PAGE_SIZE = 50


class ScheduleAdmin(Page):
    template = "tenuto/schedules.html"

    def show(self, request: HttpRequest) -> dict[str, Any]:
        token = urlsafe_b64decode(request.GET.get("page", ""))
        with translated(temporal._application.connection.endpoint):
            return temporal.client.run(_page(temporal.client.sdk, token))

    def act(self, request: HttpRequest) -> None:
        id, client = request.POST.get("id", ""), temporal.client
        handle, note = client.sdk.get_schedule_handle(id), signed_by(request)
        actions = {
            "pause": (lambda: handle.pause(note=note), "Paused it."),
            "resume": (lambda: handle.unpause(note=note), "Resumed it."),
            "run": (handle.trigger, "Ran it now."),
        }
        if (action := request.POST.get("action", "")) not in actions:
            raise TenutoError("Nothing was done.")
        call: Any = actions[action][0]
        with translated(temporal._application.connection.endpoint):
            client.run(call())
        self.record(request, id, actions[action][1])


async def _page(sdk: Client, token: bytes) -> dict[str, Any]:
    listed = await sdk.list_schedules(
        page_size=_PAGE_SIZE, next_page_token=token, rpc_timeout=timedelta(seconds=RPC_SECONDS)
    )
    await listed.fetch_next_page()
    # The list lags, and would not show a pause that was made a moment ago.
    described = await asyncio.gather(
        *(
            unless_gone(sdk.get_schedule_handle(each.id).describe())
            for each in listed.current_page or ()
        )
    )
    return {
        "schedules": sorted(filter(None, described), key=lambda each: each.id),
        "next_page": urlsafe_b64encode(listed.next_page_token or b"").decode(),
    }
