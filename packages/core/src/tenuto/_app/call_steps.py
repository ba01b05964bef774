"""The part of a feature that a connection knows."""

from collections.abc import Awaitable, Callable
from typing import Any

from temporalio.client import Client
from temporalio.service import ServiceClient

from tenuto._sdk.service import Rpc


class CallStep:
    async def around_call(
        self, rpc: Rpc, send: Callable[[], Awaitable[Any]], sdk: Client, live: ServiceClient
    ) -> Any:
        """Surrounds a request, within its deadline. Calls on `live` bypass these steps."""
        return await send()
