"""Telling a workflow of what it sends that won't arrive as it is."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from temporalio import workflow

from tenuto._definitions.arguments import Arguments
from tenuto._definitions.registry import Registry
from tenuto._definitions.signatures import Signature
from tenuto._payloads.fit import warn_unless_it_arrives

T = TypeVar("T")


class SentValues:
    """It only warns, since the receiver may be another release, with other types."""

    def __init__(self, registry: Registry) -> None:
        activities = (*registry.remote_activities, *registry.activities)
        self._signatures: dict[tuple[str | None, ...], Signature] = {
            **{("activity", each.name): each.signature for each in activities if each.name},
            **{("workflow", each.name): each.signature for each in registry.workflows if each.name},
        }
        handlers = [
            (kind, handler, each.name)
            for each in registry.workflows
            for kind, named in each.handlers.items()
            for handler in named.values()
            if handler.name
        ]
        times_used = Counter((kind, handler.name) for kind, handler, _ in handlers)
        for kind, handler, owner in handlers:
            self._signatures[kind, handler.name, owner] = handler.signature
            if times_used[kind, handler.name] == 1:  # A signal to another workflow names no type.
                self._signatures[kind, handler.name] = handler.signature

    def arguments(self, args: Sequence[object], *receiver: str) -> Arguments:
        arguments, signature = Arguments.of(args), self._signatures.get(receiver)
        if signature and not (
            arguments.is_checked or workflow.unsafe.is_replaying_history_events()
        ):
            converter = workflow.payload_converter()
            arguments.first_misfit(
                signature,
                lambda value, hint, what: warn_unless_it_arrives(value, hint, converter, what),
            )
        return arguments

    def result(self, value: object, *sender: str) -> object:
        [value], signature = Arguments.of([value]), self._signatures.get(sender)
        if signature and not workflow.unsafe.is_replaying_history_events():
            what = f"The result of {signature.label}"
            warn_unless_it_arrives(value, signature.returns, workflow.payload_converter(), what)
        return value
