"""Puts the context on what a client starts."""

from temporalio import client

from tenuto._context.values import read_context, with_context


class ContextSender(client.Interceptor):
    def intercept_client(self, next: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _Outbound(next)


class _Outbound(client.OutboundInterceptor):
    async def start_workflow(
        self, input: client.StartWorkflowInput
    ) -> client.WorkflowHandle[object, object]:
        input.headers = with_context(input.headers, await read_context())
        return await super().start_workflow(input)

    async def start_update_with_start_workflow(
        self, input: client.StartWorkflowUpdateWithStartInput
    ) -> client.WorkflowUpdateHandle[object]:
        start = input.start_workflow_input
        start.headers = with_context(start.headers, await read_context())
        return await super().start_update_with_start_workflow(input)

    async def start_activity(
        self, input: client.StartActivityInput
    ) -> client.ActivityHandle[object]:
        input.headers = with_context(input.headers, await read_context())
        return await super().start_activity(input)
