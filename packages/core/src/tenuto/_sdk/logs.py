"""The SDK's own log records, where Tenuto knows better."""

import logging
from contextvars import ContextVar

from temporalio import activity
from temporalio.worker import Worker
from temporalio.worker._workflow_instance import _WorkflowInstanceImpl

_own_report: ContextVar[bool] = ContextVar("tenuto_reports_failures", default=False)


def mute_failure_warnings() -> None:
    """In this context, drop the SDK's warnings of failed tasks: Tenuto logs them as errors."""
    _own_report.set(True)


def mute_the_grace_period() -> None:
    """Drop the SDK's line about its grace period, for a process that keeps its own."""
    logging.getLogger(Worker.__module__).addFilter(lambda said: "will wait" not in str(said.msg))


def _is_wanted(record: logging.LogRecord) -> bool:
    return not (_own_report.get() and hasattr(record, "__temporal_error_identifier"))


activity.logger.base_logger.addFilter(_is_wanted)
logging.getLogger(_WorkflowInstanceImpl.__module__).addFilter(_is_wanted)
