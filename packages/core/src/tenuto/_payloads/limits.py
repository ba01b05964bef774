"""The server's limit on the size of payloads."""

from collections.abc import Iterator

from google.protobuf.message import Message
from temporalio.api.common.v1 import Memo, Payload, Payloads

from tenuto._base.errors import PayloadTooLargeError

DEFAULT_LIMIT = 2 * 1024 * 1024
"""The limit of a server that reports none, and of Temporal Cloud."""
REQUEST_LIMIT = 4 * 1024 * 1024
"""gRPC's limit on a whole request, which no setting of the server changes."""


def check_size(message: Message, limit: int, what: str) -> None:
    """Raise if any list of payloads in a request, such as its arguments or memo, is too large."""
    if message.ByteSize() > limit and (size := max(_sizes(message), default=0)) > limit:
        raise PayloadTooLargeError(what, size, limit)


def _sizes(message: Message) -> Iterator[int]:
    if isinstance(message, Payload | Payloads | Memo):
        yield message.ByteSize()
        return
    for field, value in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            inner = [value] if isinstance(value, Message) else value
            if field.message_type is Payload.DESCRIPTOR:
                yield sum(payload.ByteSize() for payload in inner)
            else:
                yield from (size for each in inner for size in _sizes(each))
