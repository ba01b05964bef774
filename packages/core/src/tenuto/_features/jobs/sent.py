"""A job read back from the request that started it, or from its history."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from temporalio.api.common.v1 import Header, Payload, Payloads
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowExecution
from temporalio.common import RawValue

from tenuto._definitions.records import ActivityRecord
from tenuto._features.jobs import names
from tenuto._features.jobs.plan import JobPlan
from tenuto._payloads.decoding import decoded, read_headers
from tenuto._payloads.packing import Item, unpack_items


@dataclass
class SentJob:
    sdk: Client
    args: list[Payload]
    """The job's arguments or, for a job of many items, their packed parts."""
    headers: dict[str, Payload]

    @classmethod
    async def read(cls, sdk: Client, input: Payloads, header: Header) -> Self:
        headers = await read_headers(sdk, header.fields, header.fields)
        return cls(sdk, await decoded(sdk, input.payloads), headers)

    @classmethod
    async def of_history(cls, sdk: Client, events: Sequence[HistoryEvent]) -> Self:
        """Read a job from its history, with the last arguments that it was given."""
        signals = [each.workflow_execution_signaled_event_attributes for each in events]
        start = events[0].workflow_execution_started_event_attributes
        job = await cls.read(sdk, start.input, start.header)
        for each in (each for each in reversed(signals) if each.signal_name == names.AGAIN):
            call = await cls.read(sdk, each.input, each.header)
            if job.plan.takes(call.plan, names.activity_of(start.workflow_type.name)):
                return call
        for each in signals:
            if each.signal_name == names.MORE_ITEMS:
                await job.add_part(each.input)
        return job

    @classmethod
    async def of_run(cls, sdk: Client, run: WorkflowExecution) -> Self:
        history = await sdk.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        return await cls.of_history(sdk, history.events)

    @property
    def plan(self) -> JobPlan:
        return JobPlan.read(self.headers)

    @property
    def items(self) -> list[Item]:
        if (many := self.plan.many) is None:
            return [self.args]
        return [item for part in self.args for item in unpack_items(part, many.arity)]

    @property
    def is_whole(self) -> bool:
        return not self.plan.many or len(self.items) == self.plan.many.count

    async def add_part(self, signal_input: Payloads) -> None:
        token, part = await self.sdk.data_converter.decode(signal_input.payloads, [str, RawValue])
        if token == self.plan.parts_token:
            self.args.append(part.payload)

    def values(self, record: ActivityRecord | None) -> list[Any]:
        """The job's arguments, as they were passed."""
        many, read = self.plan.many, self.sdk.data_converter.payload_converter.from_payloads
        count = many.arity if many else len(self.args)
        hints = record.binding(self.plan.rules.parameters, count).hints(count) if record else None
        rows = [read(item, hints) for item in self.items]
        return [[row[index] for row in rows] for index in range(count)] if many else rows[0]
