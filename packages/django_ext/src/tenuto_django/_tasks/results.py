"""Django's objects for a task and its result."""

import importlib
import inspect
import sys
from contextlib import suppress
from typing import Any

from django.apps import apps
from django.conf import settings
from django.tasks.base import Task, TaskError, TaskResult, TaskResultStatus
from django.tasks.exceptions import InvalidTask

from tenuto_django._private import set_return_value
from tenuto_django._tasks.records import Enqueued, Outcome


def declared_task(enqueued: Enqueued) -> Any:
    """Find a task by its path, which comes from the server: only project modules are imported."""
    module_name, _, name = enqueued.path.rpartition(".")
    own = [getattr(settings, "ROOT_URLCONF", ""), *(app.name for app in apps.get_app_configs())]
    is_own = module_name.partition(".")[0] in {each.partition(".")[0] for each in own}
    if is_own and module_name and not module_name.endswith("__main__"):
        with suppress(ModuleNotFoundError):
            importlib.import_module(module_name)
    task: Any = getattr(sys.modules.get(module_name), "__dict__", {}).get(name)
    if not issubclass(type(task), Task):
        raise InvalidTask(f"{enqueued.path} is not a declared task.")
    return task.using(
        priority=enqueued.priority,
        queue_name=enqueued.queue_name,
        run_after=enqueued.run_after,
        backend=enqueued.backend,
    )


def path_and_arguments(enqueued: Enqueued) -> tuple[str, dict[str, Any]]:
    """The arguments go by their positions if the task is gone."""
    names: list[str] = []
    with suppress(InvalidTask):
        task = declared_task(enqueued)
        names = inspect.getfullargspec(inspect.unwrap(task.func)).args[task.takes_context :]
    names += map(str, range(len(names), len(enqueued.args)))
    return enqueued.path, dict(zip(names, enqueued.args, strict=False)) | enqueued.kwargs


def result_of(id: str, enqueued: Enqueued, outcome: Outcome, task: Any = None) -> Any:
    result: Any = TaskResult(
        task=task or declared_task(enqueued),
        id=id,
        status=TaskResultStatus(outcome.status),
        enqueued_at=enqueued.enqueued_at,
        started_at=outcome.started_at,
        last_attempted_at=outcome.started_at,
        finished_at=outcome.finished_at,
        args=enqueued.args,
        kwargs=enqueued.kwargs,
        backend=enqueued.backend,
        errors=[
            TaskError(exception_class_path=path, traceback=text) for path, text in outcome.errors
        ],
        worker_ids=outcome.worker_ids,
    )
    set_return_value(result, outcome.value)
    return result
