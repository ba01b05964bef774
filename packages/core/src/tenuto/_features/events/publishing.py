"""`tenuto.set_progress` and `tenuto.publish`."""

from typing import SupportsFloat

from temporalio import activity, workflow

from tenuto._app.application import current_app
from tenuto._base.errors import PayloadTooLargeError, TenutoError
from tenuto._definitions.activities import is_a_plain_call
from tenuto._features.events.live import Live
from tenuto._features.events.messages import MOST_EVENT_BYTES, checked_progress
from tenuto._features.events.publisher import current_publisher
from tenuto._payloads.standard_types import drop_types


def set_progress(
    done: SupportsFloat, total: SupportsFloat | None = None, message: str | None = None
) -> None:
    """In a workflow or an activity: say how far the workflow has come.

    It never blocks, and a hot loop may call it freely. `handle.progress()` reads the latest.
    """
    progress = checked_progress(done, total, message)
    if workflow.in_workflow():
        _of_this_run("set_progress").set_progress(progress)
    elif _has_a_workflow("set_progress"):
        publisher, app = current_publisher.get(), current_app.get()
        if publisher and app:
            publisher.set_progress(app, progress)


def publish(value: object) -> None:
    """In a workflow or an activity: add to the workflow's events, which `handle.events()` reads.

    It never blocks. The value is anything that a payload can hold, of 256 KiB at most.
    """
    is_in_workflow = workflow.in_workflow()
    if not (is_in_workflow or _has_a_workflow("publish")):
        return
    [event] = (workflow if is_in_workflow else activity).payload_converter().to_payloads([value])
    if (size := drop_types(event).ByteSize()) > MOST_EVENT_BYTES:
        raise PayloadTooLargeError("An event", size, MOST_EVENT_BYTES)
    if is_in_workflow:
        _of_this_run("publish").publish([event])
    elif (publisher := current_publisher.get()) and (app := current_app.get()):
        publisher.publish(app, event)


def _of_this_run(call: str) -> Live:
    if workflow.unsafe.is_read_only():
        raise TenutoError(f"A query or a validator must change nothing, so it can't {call}.")
    return Live.of_this_run()


def _has_a_workflow(call: str) -> bool:
    """An activity that runs alone, or as a plain function, has nobody to tell."""
    if activity.in_activity():
        return activity.info().in_workflow
    if is_a_plain_call.get():
        return False
    raise TenutoError(f"tenuto.{call} works only in a workflow or an activity.")
