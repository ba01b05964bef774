"""What only the blocking client has."""

from collections.abc import Coroutine

from tenuto._api.async_client import AsyncClient
from tenuto._base.generics import T
from tenuto._client.bridge import block_with_context


class ClientExtras:
    """What only the blocking client has."""

    _async: AsyncClient

    def run(self, coroutine: Coroutine[object, object, T]) -> T:
        """Wait for a call of the SDK's client: `client.run(client.sdk.list_schedules())`."""
        return block_with_context(self._async._app, lambda: coroutine)
