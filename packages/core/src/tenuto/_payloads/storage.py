"""Keeping large payloads outside of the server. docs/large-payloads.md states the format."""

import asyncio
import hashlib
import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from google.protobuf.message import Message
from temporalio import converter
from temporalio.api.common.v1 import Payload

from tenuto._base import private_files
from tenuto._base.errors import ConfigurationError, PayloadTooLargeError
from tenuto._sdk.bridge import WorkflowActivation, WorkflowActivationCompletion

THRESHOLD = 256 * 1024
MOST_BYTES = 128 * 1024 * 1024
_FOR_ENCRYPTION = 1024
_MOST_ANSWER_BYTES = 2_000_000
_is_an_answer: ContextVar[bool] = ContextVar("tenuto_query", default=False)
_NAME = re.compile(r"tenuto/[0-9]{4}-[0-9]{2}-[0-9]{2}/[0-9a-f]{32}")


class Files(Protocol):
    """Where large payloads are kept. A name has letters, digits, hyphens and slashes."""

    def write(self, name: str, data: bytes) -> None:
        """Store the data durably, under a new name."""

    def read(self, name: str) -> bytes:
        """Return what was stored. Raise if there is nothing."""

    def delete(self, name: str) -> None:
        """Erase what was stored, if it is still there."""


class StoredPayloadError(ConfigurationError):
    pass


class Directory:
    """Files that only their owner can read, and the root's group if that may write to it."""

    def __init__(self, root: Path) -> None:
        self._root = root.expanduser().absolute()

    def write(self, name: str, data: bytes) -> None:
        """Store the data under that name."""
        self._root.mkdir(parents=True, exist_ok=True)
        for directory in reversed(Path(name).parents[:-1]):
            private_files.make_directory(self._root / directory)
        with private_files.create(self._root / name) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # A history will depend on it, and on its name.
        for directory in Path(name).parents if os.name == "posix" else ():
            descriptor = os.open(self._root / directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def read(self, name: str) -> bytes:
        """Return what was stored."""
        return (self._root / name).read_bytes()

    def delete(self, name: str) -> None:
        """Erase what was stored, if it is still there."""
        (self._root / name).unlink(missing_ok=True)


class Driver(converter.StorageDriver):
    def __init__(self, files: Files) -> None:
        self._files = files

    def name(self) -> str:
        return "tenuto.files.v1"

    def type(self) -> str:
        return self.name()

    async def store(
        self, context: object, payloads: Sequence[Payload]
    ) -> list[converter.StorageDriverClaim]:
        return [await asyncio.to_thread(self._write, each) for each in payloads]

    async def retrieve(
        self, context: object, claims: Sequence[converter.StorageDriverClaim]
    ) -> list[Payload]:
        return [await asyncio.to_thread(self._read, each) for each in claims]

    def erase(self, reference: Payload) -> bool:
        """Delete the payload that a reference stands for. False if another driver has stored it."""
        name = _NAME.search(reference.data.decode(errors="replace"))
        if not (name and self.name().encode() in reference.data):
            return False
        try:
            self._files.delete(name[0])
        except Exception as error:
            raise StoredPayloadError(f"payload_storage can't delete {name[0]}: {error}") from error
        return True

    def _write(self, payload: Payload) -> converter.StorageDriverClaim:
        data = payload.SerializeToString()
        if len(data) > MOST_BYTES + _FOR_ENCRYPTION:
            raise PayloadTooLargeError("A stored payload", len(data), MOST_BYTES)
        name = f"tenuto/{datetime.now(UTC):%Y-%m-%d}/{uuid.uuid4().hex}"
        try:
            self._files.write(name, data)
        except Exception as error:  # Each backend has errors of its own.
            raise StoredPayloadError(f"payload_storage can't store {name}: {error}") from error
        return converter.StorageDriverClaim(
            {"name": name, "sha256": hashlib.sha256(data).hexdigest()}
        )

    def _read(self, claim: converter.StorageDriverClaim) -> Payload:
        name = claim.claim_data.get("name", "")
        if not _NAME.fullmatch(name):
            raise StoredPayloadError(f"{name[:100]!r} is not the name of a stored payload.")
        try:
            data = self._files.read(name)
        except Exception as error:
            raise StoredPayloadError(
                f"The stored payload {name} is missing from payload_storage, or can't be read "
                f"({type(error).__name__}). Every process needs the same store."
            ) from error
        if hashlib.sha256(data).hexdigest() != claim.claim_data.get("sha256"):
            raise StoredPayloadError(f"The stored payload {name} has been altered.")
        return Payload.FromString(data)


def external_storage(
    setting: str | Path | converter.StorageDriver, find: Callable[[str], Files | None]
) -> converter.ExternalStorage:
    """Build the SDK's storage from `payload_storage`. `find` looks up a framework's storage."""
    if not isinstance(setting, converter.StorageDriver):
        named = find(setting) if isinstance(setting, str) else None
        setting = Driver(named or Directory(Path(setting)))
    driver = setting

    def choose(context: object, payload: Payload) -> converter.StorageDriver | None:
        return None if _is_an_answer.get() and payload.ByteSize() < _MOST_ANSWER_BYTES else driver

    return converter.ExternalStorage([driver], choose, payload_size_threshold=THRESHOLD)


def references_in(message: Message) -> Iterator[Payload]:
    """Yield the payloads in a message that stand for stored ones."""
    if isinstance(message, Payload):
        if message.external_payloads:
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            parts = value.values() if isinstance(value, Mapping) else value
            for part in [value] if isinstance(value, Message) else parts:
                yield from references_in(part) if isinstance(part, Message) else ()


def note_queries(activation: WorkflowActivation) -> None:
    """Keep a query's answer out of the store. It enters no history, and each read would add one."""
    _is_an_answer.set(all(job.HasField("query_workflow") for job in activation.jobs))


@contextmanager
def stored_payloads_explained() -> Iterator[None]:
    """Replace the SDK's vague storage errors with ones that say what is wrong."""
    try:
        yield
    except Exception as error:
        if type(error).__name__ == "ExternalStorageError" and error.__cause__:
            if isinstance(cause := error.__cause__, StoredPayloadError | PayloadTooLargeError):
                raise cause from cause.__cause__
            raise StoredPayloadError(f"payload_storage has failed: {cause!r}") from cause
        if "[TMPRL1105]" in str(error):
            raise StoredPayloadError(
                "A payload is kept outside of the server, and payload_storage is not set."
            ) from error
        raise


def drop_large_payloads(replayed: WorkflowActivationCompletion) -> None:
    """Empty a replay's large payloads, which are only compared, and would be stored anew."""
    if replayed.ByteSize() < THRESHOLD:
        return
    for command in replayed.successful.commands:
        for payload in (
            command.complete_workflow_execution.result,
            *command.schedule_activity.arguments,
            *command.start_child_workflow_execution.input,
            *command.continue_as_new_workflow_execution.arguments,
            *command.signal_external_workflow_execution.args,
        ):
            if payload.ByteSize() >= THRESHOLD:
                payload.data = b""
