from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from temporalio.client import Client
from temporalio.service import ServiceClient

from tenuto._app.application import Application
from tenuto._base.problems import Problem
from tenuto._features.schedules.checking import check_schedules
from tenuto._features.schedules.replacing import OWNER_KEY, SET_KEY, create_or_replace, patch
from tenuto._payloads.writing import write_json
from tenuto._sdk.service import Rpc
from tenuto._worker.feature import Feature


class Schedules(Feature):
    def check(self, app: Application) -> Iterable[Problem]:
        return check_schedules(app)

    async def has_work_for(self, app: Application, queue: str) -> bool:
        async for each in await app.connection.client.list_schedules():
            owner = each.raw_entry.memo.fields.get(OWNER_KEY)
            if owner and owner.data == write_json(queue):
                return True
        return False

    async def around_call(
        self, rpc: Rpc, send: Callable[[], Awaitable[Any]], sdk: Client, live: ServiceClient
    ) -> Any:
        request: Any = rpc.request
        if rpc.name == "create_schedule" and {SET_KEY, OWNER_KEY} & {*request.memo.fields}:
            return await create_or_replace(live.workflow_service, request, send)
        if rpc.name == "patch_schedule":
            return await patch(live.workflow_service, rpc, send)
        return await send()
