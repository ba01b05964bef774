from collections.abc import Awaitable, Callable
from typing import Any

from temporalio.client import Client
from temporalio.service import ServiceClient

from tenuto._definitions.registry import Registry
from tenuto._features.jobs.ids import make_way
from tenuto._features.jobs.names import MANY, activity_of
from tenuto._features.jobs.resending import send_once
from tenuto._features.jobs.workflow import job_class
from tenuto._sdk.service import Rpc
from tenuto._worker.feature import Feature


class Jobs(Feature):
    def workflows(self, registry: Registry) -> list[type]:
        return [*map(job_class, registry.declared.values())]

    async def around_call(
        self, rpc: Rpc, send: Callable[[], Awaitable[Any]], sdk: Client, live: ServiceClient
    ) -> Any:
        """Send a job's start once, and again if it has met a job that will never run."""
        request: Any = rpc.request
        name = request.workflow_type.name if hasattr(request, "workflow_type") else ""
        if not activity_of(name):
            return await send()
        while not (response := await send_once(rpc, send, sdk)).started:
            id, is_many = request.workflow_id, MANY in request.memo.fields
            if not await make_way(sdk, name, id, response.run_id, is_many=is_many):
                break
        return response
