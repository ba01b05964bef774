"""The worker's side: its children, and the runner that hands them attempts."""

import asyncio
import os
import signal
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import DefaultFailureConverter

from tenuto._app.application import Application
from tenuto._base.generics import Function, Hint
from tenuto._definitions.records import ActivityRecord
from tenuto._injection.wiring import Needs
from tenuto._sdk.bridge import Start
from tenuto._worker.attempt import current_attempt
from tenuto._worker.debugging import prompts
from tenuto._worker.lateness import TimedOutError
from tenuto._worker.processes.fork_server import ForkServer
from tenuto._worker.processes.messages import AtAPrompt, Channel, Failed, Heartbeat, Returned, Work
from tenuto._worker.runner import ActivityRunner, OuterStep
from tenuto._worker.verdicts import InterruptedAttemptError

_DIED = "ProcessDied"


class _Child:
    def __init__(self, channel: Channel, leash: socket.socket) -> None:
        self.channel, self._leash = channel, leash

    @classmethod
    async def of(cls, server: ForkServer) -> Self:
        work, leash = server.fork()
        leash.setblocking(False)
        return cls(await Channel.over(work), leash)

    def abandon(self) -> None:
        self.channel.close()
        self._leash.close()

    async def kill(self) -> str:
        """Returns how it has ended, once it has."""
        try:
            self._leash.shutdown(socket.SHUT_WR)
            code = int(await asyncio.get_running_loop().sock_recv(self._leash, 16))
        except (OSError, ValueError):
            return "could not be started, or has been lost"
        finally:
            self.abandon()
        if code >= 0:
            return f"has exited with the status {code}"
        hint = ", as happens when memory runs out" * (code == -signal.SIGKILL)
        names = {each.value: each.name for each in signal.Signals}
        return f"was killed by {names.get(-code, -code)}{hint}"


class Children:
    """The child processes: one for each running attempt, and a few that wait for the next."""

    def __init__(self) -> None:
        self._server: ForkServer | None = None
        self._idle: list[_Child] = []

    @property
    def are_lost(self) -> bool:
        """Whether the server that forks them has died."""
        return bool((server := self._server) and not server.is_alive)

    @contextmanager
    def forked_by(self, server: ForkServer | None) -> Iterator[None]:
        self._server = server
        try:
            yield
        finally:
            self._server = None
            while self._idle:
                self._idle.pop().abandon()

    async def run(self, work: Work, hear: Callable[[Heartbeat | AtAPrompt], None]) -> object:
        """The child's last message. A cancellation kills it."""
        child = await self._take()
        try:
            child.channel.send(work)
            while isinstance(message := await child.channel.receive(), Heartbeat | AtAPrompt):
                hear(message)
        except BaseException:
            await child.kill()
            raise
        if message is None:
            raise InterruptedAttemptError(f"Its process {await child.kill()}.", type=_DIED)
        self._idle.append(child)
        if len(self._idle) > max(os.cpu_count() or 0, 4):
            self._idle.pop(0).abandon()
        return message

    async def _take(self) -> _Child:
        while self._idle:
            if not (child := self._idle.pop()).channel.has_ended:
                return child
            child.abandon()
        assert self._server
        try:
            return await _Child.of(self._server)
        except OSError as error:
            raise InterruptedAttemptError(
                f"No process could be started: {error}", type=_DIED
            ) from None


class ProcessRunner(ActivityRunner):
    """The child reads the arguments, and passes through all the other steps."""

    def __init__(self, app: Application, record: ActivityRecord, children: Children) -> None:
        self.record, self.needs, self._app, self._children = record, Needs(), app, children

    def outer_steps(self) -> Sequence[OuterStep]:
        return self.adopt_context, self.heartbeat

    def hints(self, count: int, headers: Mapping[str, Payload]) -> list[Hint]:
        return [RawValue] * count

    def for_sdk(self) -> Function:
        async def run(*args: object) -> object:
            return await self._run_in_a_child(args)

        return self._as_the_activity(run, self.record.declared._replace(is_async=True))

    async def _run_in_a_child(self, args: Sequence[object]) -> object:
        attempt, converter = current_attempt.get(), activity.payload_converter()
        start = Start()
        start.CopyFrom(attempt.start)
        for name in ("input", "header_fields", "heartbeat_details", "heartbeat_timeout"):
            start.ClearField(name)
        start.MergeFrom(Start(input=converter.to_payloads(args), header_fields=attempt.headers))
        work = Work(
            start.SerializeToString(), activity.info(), attempt.size_limit, attempt.may_shrink
        )
        attempt.runs_on = asyncio.current_task()

        def hear(message: Heartbeat | AtAPrompt) -> None:
            if isinstance(message, Heartbeat):
                activity.heartbeat(*map(RawValue, message.details))
            else:
                deadline.reschedule(None)
                prompts.tell()

        try:
            async with asyncio.timeout(attempt.seconds_left) as deadline:
                reply = await self._children.run(work, hear)
        except (TimeoutError, asyncio.CancelledError):
            if not deadline.expired():  # The server's cancellation may come during the kill.
                raise
            raise TimedOutError("has timed out", "its process was killed") from None
        if isinstance(reply, Returned):
            attempt.result, attempt.payload = RawValue(reply.result), reply.result
            return attempt.result
        assert isinstance(reply, Failed)
        if reply.failure is None:
            activity.raise_complete_async()
        attempt.is_reported = True
        raise DefaultFailureConverter().from_failure(reply.failure, converter)
