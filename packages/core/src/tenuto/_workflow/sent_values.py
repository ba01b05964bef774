"""Refusing what a workflow sends through the SDK's own functions, if it would arrive changed."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from temporalio import workflow

from tenuto._base.generics import Hint
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.registry import Registry
from tenuto._definitions.signatures import Signature
from tenuto._payloads.fit import Change, change_on_the_way
from tenuto._sdk.workflows import fail_task

T = TypeVar("T")


class SentValues:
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
        is_new = not workflow.unsafe.is_replaying_history_events()
        if signature and is_new and (error := arguments.first_misfit(signature, _change)):
            fail_task(error)
        return arguments

    def result(self, value: object, *sender: str) -> object:
        [value], signature = Arguments.of([value]), self._signatures.get(sender)
        is_new = not workflow.unsafe.is_replaying_history_events()
        if signature and is_new and (change := _change(value, signature.returns)):
            error = change.refusing(f"The result of {signature.label}")
            if workflow.unsafe.is_read_only():  # A query's caller gets it.
                raise error
            fail_task(error)
        return value


def _change(value: object, hint: Hint) -> Change | None:
    return change_on_the_way(value, hint, workflow.payload_converter(), is_for_the_plain_sdk=True)
