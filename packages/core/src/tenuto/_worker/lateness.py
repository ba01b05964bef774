"""How an attempt ends when it finds that the server no longer waits for it."""

from contextlib import suppress

from temporalio import activity
from temporalio.client import AsyncActivityHandle, Client
from temporalio.converter import ActivitySerializationContext
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError


class TooLateError(ApplicationError):
    def __init__(self, why: str, so: str = "its writes are rolled back") -> None:
        super().__init__(f"It {why}, so {so}.", type="TooLateToCommit")


class TimedOutError(TooLateError):
    """The server's own timeout ends the attempt, and not this failure."""


class CancelRequestedError(TooLateError):
    def __init__(self, client: Client) -> None:
        super().__init__("has been cancelled")
        self._handle = handle_of_this_attempt(client)

    async def tell_the_server(self) -> None:
        """The SDK would report a failure, since it has not heard of the cancellation itself."""
        with suppress(RPCError):  # It then times out.
            await self._handle.report_cancellation()


def handle_of_this_attempt(client: Client) -> AsyncActivityHandle:
    info = activity.info()
    context = ActivitySerializationContext(
        namespace=info.namespace,
        activity_id=info.activity_id,
        activity_type=info.activity_type,
        activity_task_queue=info.task_queue,
        workflow_id=info.workflow_id,
        workflow_type=info.workflow_type,
        is_local=False,
    )
    return client.get_async_activity_handle(task_token=info.task_token).with_context(context)
