"""What a worker says when it starts."""

from collections.abc import Sequence
from urllib.parse import quote

from tenuto._app.application import Application
from tenuto._definitions.records import ActivityRecord, WorkflowRecord
from tenuto._definitions.services import ServiceRecord


def banner(app: Application, queues: Sequence[str]) -> str:
    endpoint, registry = app.connection.endpoint, app.registry
    ui = "not known: set ui_url"
    if endpoint.ui_url:
        ui = f"{endpoint.ui_url}/namespaces/{quote(endpoint.namespace, safe='')}"
    lines = [
        "Tenuto worker is ready",
        f"  server  {endpoint.address}, namespace {endpoint.namespace}",
        f"  UI      {ui}",
    ]
    for queue in queues:
        activities = [each for each in registry.activities_on(queue) if not each.is_an_alias]
        lines += [
            f"  queue   {queue} ({app.settings.for_queue(queue).concurrency} activities at once)",
            f"    workflows   {_names(registry.workflows_on(queue))}",
            f"    activities  {_names(activities)}",
        ]
        if services := registry.services_on(queue):
            lines.append(f"    services    {_names(services)}")
    return "\n".join(lines)


def _names(records: Sequence[WorkflowRecord | ActivityRecord | ServiceRecord]) -> str:
    return ", ".join(sorted(record.name or "(dynamic)" for record in records)) or "-"
