"""Puts the context, and the fairness key that it names, on what a client starts."""

from temporalio import client

from tenuto._context.fairness import with_fairness
from tenuto._context.values import read_context, with_context
from tenuto._definitions.arguments import Arguments

_Start = (
    client.StartWorkflowInput | client.UpdateWithStartStartWorkflowInput | client.StartActivityInput
)


class ContextSender(client.Interceptor):
    def __init__(self, fairness_key: str | None) -> None:
        self._fairness_key = fairness_key

    def intercept_client(self, next: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _Outbound(next, self._fairness_key)


class _Outbound(client.OutboundInterceptor):
    def __init__(self, next: client.OutboundInterceptor, fairness_key: str | None) -> None:
        super().__init__(next)
        self._fairness_key = fairness_key

    async def start_workflow(
        self, input: client.StartWorkflowInput
    ) -> client.WorkflowHandle[object, object]:
        await self._add_to(input)
        return await super().start_workflow(input)

    async def start_update_with_start_workflow(
        self, input: client.StartWorkflowUpdateWithStartInput
    ) -> client.WorkflowUpdateHandle[object]:
        await self._add_to(input.start_workflow_input)
        return await super().start_update_with_start_workflow(input)

    async def start_activity(
        self, input: client.StartActivityInput
    ) -> client.ActivityHandle[object]:
        await self._add_to(input)
        return await super().start_activity(input)

    async def _add_to(self, start: _Start) -> None:
        context = await read_context()
        start.headers = with_context({**start.headers, **Arguments.headers_of(start.args)}, context)
        start.priority = with_fairness(start.priority, context, self._fairness_key)
