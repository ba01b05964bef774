"""Puts the context, what follows from it, and a call's own headers on what a client sends."""

import copy

from temporalio import client
from temporalio.api.common.v1 import Payload

from tenuto._base.settings.model import Settings
from tenuto._definitions.headers import take_outgoing
from tenuto._payloads.context.fairness import with_fairness
from tenuto._payloads.context.searchable import with_tags
from tenuto._payloads.context.values import read_context, with_context

_Start = (
    client.StartWorkflowInput | client.UpdateWithStartStartWorkflowInput | client.StartActivityInput
)


class ContextSender(client.Interceptor):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def intercept_client(self, next: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _Outbound(next, self._settings)


class _Outbound(client.OutboundInterceptor):
    def __init__(self, next: client.OutboundInterceptor, settings: Settings) -> None:
        super().__init__(next)
        self._settings = settings

    async def start_workflow(
        self, input: client.StartWorkflowInput
    ) -> client.WorkflowHandle[object, object]:
        await self._add_to(input, take_outgoing())
        return await super().start_workflow(input)

    async def signal_workflow(self, input: client.SignalWorkflowInput) -> None:
        input.headers = {**input.headers, **(take_outgoing() or {})}
        await super().signal_workflow(input)

    async def start_workflow_update(
        self, input: client.StartWorkflowUpdateInput
    ) -> client.WorkflowUpdateHandle[object]:
        input.headers = {**input.headers, **(take_outgoing() or {})}
        return await super().start_workflow_update(input)

    async def start_update_with_start_workflow(
        self, input: client.StartWorkflowUpdateWithStartInput
    ) -> client.WorkflowUpdateHandle[object]:
        update, own = input.update_workflow_input, take_outgoing()
        update.headers = {**update.headers, **copy.deepcopy(own or {})}
        await self._add_to(input.start_workflow_input, own)
        return await super().start_update_with_start_workflow(input)

    async def start_activity(
        self, input: client.StartActivityInput
    ) -> client.ActivityHandle[object]:
        await self._add_to(input, take_outgoing())
        return await super().start_activity(input)

    async def _add_to(self, start: _Start, own: dict[str, Payload] | None) -> None:
        context = await read_context()
        start.headers = with_context({**start.headers, **(own or {})}, context)
        start.priority = with_fairness(start.priority, context, self._settings.fairness_key)
        searchable = self._settings.searchable_context
        start.search_attributes = with_tags(start.search_attributes, context, searchable)
