"""Serving Nexus operations with the caller's context, inside the framework's scope."""

from typing import Any

from nexusrpc import HandlerError, HandlerErrorType
from temporalio import worker

from tenuto._app.application import Application, current_app
from tenuto._payloads.context.nexus import NexusContext
from tenuto._payloads.context.values import fixed_context


def nexus_context(app: Application) -> NexusContext:
    return NexusContext(app.converter, is_encrypted=bool(app.settings.encryption_keys))


class NexusInterceptor(worker.Interceptor):
    def __init__(self, app: Application) -> None:
        self._app = app

    def intercept_nexus_operation(
        self, next: worker.NexusOperationInboundInterceptor
    ) -> worker.NexusOperationInboundInterceptor:
        return _Inbound(next, self._app)


class _Inbound(worker.NexusOperationInboundInterceptor):
    def __init__(self, next: worker.NexusOperationInboundInterceptor, app: Application) -> None:
        super().__init__(next)
        self._app = app

    async def execute_nexus_operation_start(
        self, input: worker.ExecuteNexusOperationStartInput
    ) -> Any:
        try:
            context = nexus_context(self._app).read(input.ctx.headers)
        except Exception as error:  # Any caller may have written the header.
            message = f"The caller's context can't be read: {error}"
            raise HandlerError(message, type=HandlerErrorType.BAD_REQUEST) from None
        current_app.set(self._app)
        with fixed_context(context):
            async with self._app.framework.async_attempt_scope():
                return await super().execute_nexus_operation_start(input)
