"""Puts the context on log records."""

import functools
import logging

from tenuto._payloads.context.values import passed_on_context


@functools.cache
def add_context_to_records() -> None:
    """Give every record a `tenuto_context`. A filter would reach only its own logger."""
    make_record = logging.getLogRecordFactory()

    def with_context(*args: object, **kwargs: object) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        record.tenuto_context = passed_on_context()
        return record

    logging.setLogRecordFactory(with_context)
