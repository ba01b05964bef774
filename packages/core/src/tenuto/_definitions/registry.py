"""The one registry of an app's definitions."""

from collections.abc import Iterable
from typing import Any

from temporalio.common import SearchAttributeKey

from tenuto._definitions import discovery, schedules
from tenuto._definitions.records import ActivityRecord, WorkflowRecord


class Registry:
    """Names that are defined twice are kept in the lists, for `check` to report."""

    def __init__(self, module_names: Iterable[str], default_queue: str) -> None:
        self.modules = discovery.import_modules(module_names)
        self.default_queue = default_queue
        self.workflows = discovery.find_workflows(self.modules)
        found = discovery.find_activities(self.modules)
        self.activities = [record for record in found if not record.behaviour.remote]
        self.remote_activities = [record for record in found if record.behaviour.remote]
        self.workflows_by_name = {record.name: record for record in self.workflows}
        self.activities_by_name = {record.name: record for record in self.activities}
        self.schedules: list[schedules.Declared] = [
            declared
            for module in self.modules
            for declared in vars(module).get(schedules.ATTRIBUTE, ())
        ]
        self.search_attributes: list[SearchAttributeKey[Any]] = [
            value
            for value in discovery.members(self.modules)
            if issubclass(type(value), SearchAttributeKey)
        ]

    def queue_of(self, record: WorkflowRecord | ActivityRecord) -> str:
        return record.queue or self.default_queue

    def workflows_on(self, queue: str) -> list[WorkflowRecord]:
        return [record for record in self.workflows if self.queue_of(record) == queue]

    def activities_on(self, queue: str) -> list[ActivityRecord]:
        return [record for record in self.activities if self.queue_of(record) == queue]

    @property
    def queues(self) -> set[str]:
        return {*map(self.queue_of, self.workflows), *map(self.queue_of, self.activities)}
