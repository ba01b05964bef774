"""What a task's history holds. The names of its workflow and activity carry the version."""

import dataclasses
import traceback
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

NAME = "django.tasks.run.v1"


@dataclass(frozen=True)
class Enqueued:
    path: str
    args: list[Any]
    kwargs: dict[str, Any]
    backend: str
    queue_name: str
    priority: int
    run_after: datetime | None
    enqueued_at: datetime
    timeout: timedelta
    max_attempts: int = 1


@dataclass(frozen=True)
class Outcome:
    status: str
    started_at: datetime | None = None
    finished_at: datetime | None = None
    worker_ids: list[str] = field(default_factory=list)
    value: Any = None
    errors: list[tuple[str, str]] = field(default_factory=list)

    def with_error(self, error: BaseException) -> "Outcome":
        path = f"{type(error).__module__}.{type(error).__qualname__}"
        return dataclasses.replace(
            self, errors=[(path, "".join(traceback.format_exception(error)))]
        )
