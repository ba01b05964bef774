"""Putting what a workflow is sent in the order that its parameters have now."""

from collections.abc import Iterator
from typing import Any

from temporalio.converter import PayloadConverter

from tenuto._definitions.binding import bind
from tenuto._definitions.headers import MessageParameters, Parameters
from tenuto._definitions.records import WorkflowRecord
from tenuto._definitions.signatures import Signature
from tenuto._sdk.bridge import WorkflowActivation

RECORDS = "workflow_records"
"""Where a run keeps the app's workflows, by name."""


def arrange_arguments(
    act: WorkflowActivation, record: WorkflowRecord, converter: PayloadConverter
) -> None:
    """Changes the activation. Raises TypeError where the place of a value would be a guess."""
    for signature, sent, payloads in _calls_in(act, record):
        binding = bind(signature, sent, len(payloads))
        if binding.places is not None:
            arranged = binding.arrange(list(payloads), converter.to_payload)
            del payloads[:]
            payloads.extend(arranged)


def _calls_in(
    act: WorkflowActivation, record: WorkflowRecord
) -> Iterator[tuple[Signature, Parameters, Any]]:
    for job in act.jobs:
        start, signal, update = job.initialize_workflow, job.signal_workflow, job.do_update
        if job.HasField("initialize_workflow"):
            yield record.signature, Parameters.read(start.headers), start.arguments
        elif handler := record.handlers["signal"].get(signal.signal_name):
            yield handler.signature, MessageParameters.read(signal.headers), signal.input
        elif handler := record.handlers["update"].get(update.name):
            yield handler.signature, MessageParameters.read(update.headers), update.input
