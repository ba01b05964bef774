"""The server's limit on the size of payloads."""

from collections.abc import Iterator

from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload, Payloads

from tenuto._errors import PayloadTooLargeError

DEFAULT_LIMIT = 2 * 1024 * 1024
"""The limit of a server that reports none, and of Temporal Cloud."""


def check_size(message: Message, limit: int, what: str) -> None:
    """The limit holds for each list of payloads in a request, such as all of its arguments."""
    if message.ByteSize() > limit and (size := max(_sizes(message), default=0)) > limit:
        raise PayloadTooLargeError(what, size, limit)


def _sizes(message: Message) -> Iterator[int]:
    if isinstance(message, Payload | Payloads):
        yield message.ByteSize()
        return
    for field, value in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            inner = [value] if isinstance(value, Message) else value
            if field.message_type is Payload.DESCRIPTOR:
                yield sum(payload.ByteSize() for payload in inner)
            else:
                yield from (size for each in inner for size in _sizes(each))
