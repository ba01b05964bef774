"""The SDK's own log records, where Tenuto knows better."""

import logging
from collections.abc import Callable
from contextvars import ContextVar

from temporalio import activity
from temporalio.worker import Worker
from temporalio.worker._workflow import _WorkflowWorker
from temporalio.worker._workflow_instance import _WorkflowInstanceImpl

_own_report: ContextVar[bool] = ContextVar("tenuto_reports_failures", default=False)

hears_of_failed_activation: ContextVar[Callable[[BaseException], None] | None] = ContextVar(
    "tenuto_failed_activation", default=None
)
"""Is told, in place of the SDK's log, of a task that has failed outside of its workflow's code."""


def mute_failure_warnings() -> None:
    """In this context, drop the SDK's warnings of failed tasks: Tenuto logs them as errors."""
    _own_report.set(True)


def mute_the_grace_period() -> None:
    """Drop the SDK's line about its grace period, for a process that keeps its own."""
    logging.getLogger(Worker.__module__).addFilter(lambda said: "will wait" not in str(said.msg))


def _is_wanted(record: logging.LogRecord) -> bool:
    return not (_own_report.get() and hasattr(record, "__temporal_error_identifier"))


def _hand_over(record: logging.LogRecord) -> bool:
    hear, error = hears_of_failed_activation.get(), record.exc_info and record.exc_info[1]
    if not (hear and error and str(record.msg).startswith(("Failed handling", "Failed encoding"))):
        return True
    hear(error)
    return False


logging.getLogger(_WorkflowWorker.__module__).addFilter(_hand_over)
activity.logger.base_logger.addFilter(_is_wanted)
logging.getLogger(_WorkflowInstanceImpl.__module__).addFilter(_is_wanted)
