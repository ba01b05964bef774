"""The one registry of an app's definitions."""

from collections.abc import Collection, Iterable
from types import ModuleType
from typing import Any

from temporalio.common import SearchAttributeKey

from tenuto._base.generics import Options
from tenuto._base.lazy import lazy
from tenuto._definitions import discovery
from tenuto._definitions.activities import BaseActivity, spec_of
from tenuto._definitions.records import ActivityRecord, WorkflowRecord
from tenuto._definitions.references import workflow_modules
from tenuto._definitions.services import ServiceRecord


class Registry:
    """Names that are defined twice are kept in the lists, for `check` to report."""

    def __init__(
        self,
        module_names: Iterable[str],
        default_queue: str,
        activity_defaults: Options,
        served_by_hand: Collection[type] = (),
    ) -> None:
        self.modules = discovery.import_modules(module_names)
        self.default_queue = default_queue
        self.workflows = discovery.find_workflows(self.modules)
        services = discovery.find_services(self.modules)
        self.services = [record for record in services if record.cls not in served_by_hand]
        self.activity_defaults = activity_defaults
        found = [
            each
            for record in discovery.find_activities(self.modules)
            for each in record.with_defaults(activity_defaults).under_each_name()
        ]
        self.activities = [record for record in found if not record.behaviour.remote]
        self.remote_activities = [record for record in found if record.behaviour.remote]
        self.workflows_by_name = {record.name: record for record in self.workflows}
        self.activities_by_name = {record.name: record for record in self.activities}
        self.declared: dict[str | None, ActivityRecord] = {
            record.name: record
            for record in (*self.remote_activities, *self.activities)
            if record.declaration
        }
        """The activities of `@tenuto.activity`, remote ones too, by name."""
        self.search_attributes: list[SearchAttributeKey[Any]] = [
            value
            for value in discovery.members(self.modules)
            if issubclass(type(value), SearchAttributeKey)
        ]

    def queue_of(self, record: WorkflowRecord | ActivityRecord | ServiceRecord) -> str:
        return record.queue or self.default_queue

    def declares(self, activity: BaseActivity[..., Any, Any]) -> bool:
        record = self.declared.get((spec := spec_of(activity)).name)
        own = record.declaration if record else None
        return own is not None and spec_of(own).function is spec.function

    def workflows_on(self, queue: str) -> list[WorkflowRecord]:
        return [record for record in self.workflows if self.queue_of(record) == queue]

    def activities_on(self, queue: str) -> list[ActivityRecord]:
        return [record for record in self.activities if self.queue_of(record) == queue]

    def services_on(self, queue: str) -> list[ServiceRecord]:
        return [record for record in self.services if self.queue_of(record) == queue]

    @property
    def workflow_modules(self) -> list[ModuleType]:
        """The modules that define the workflows and their bases."""
        modules = {each for record in self.workflows for each in workflow_modules(record.cls)}
        return sorted(modules, key=lambda module: module.__name__)

    @lazy
    def queues(self) -> set[str]:
        definitions = (self.workflows, self.activities, self.services)
        return {self.queue_of(record) for records in definitions for record in records}

    @property
    def home_queue(self) -> str:
        """A queue that the app's workers serve: the default one, if anything runs there."""
        queues = self.queues
        return (
            self.default_queue
            if self.default_queue in queues
            else min(queues, default=self.default_queue)
        )
