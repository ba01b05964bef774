"""What the proxy does to the calls that pass it, and what it notices of them."""

import asyncio
import re
import time
from collections import Counter, defaultdict, deque
from contextlib import suppress

import grpc
from temporalio.api.workflowservice import v1 as api

from scripts.proxy import DroppedError
from tenuto._base.timings import LEASE_SECONDS

_TO_A_RUN = ("Signal", "RequestCancel")
_REPORTS = ("RespondActivityTaskCompleted", "RespondWorkflowTaskCompleted")
_OUTBOX_REQUEST = re.compile(rb" outbox ([0-9a-f-]{36})")
_DIRECT_START = re.compile(rb"job:|tenuto\.log\.v1")
_TALKS = b"\x04talk"
PAST_A_LEASE_SECONDS = LEASE_SECONDS + 5
_WELL_WITHIN_A_LEASE_SECONDS = 3


class Network:
    def __init__(self):
        self.overtaken = []
        """Requests that a second relay sent while the first had their lease."""
        self._due = defaultdict(deque)
        self._held = Counter()
        self._late = set()

    def do(self, harm, calls, times):
        """To the next few calls of that sort."""
        self._due[calls] += [harm] * times

    def heal(self):
        for due in self._due.values():
            due.clear()

    async def handle(self, call):
        sorts = []
        if call.name in _REPORTS:
            # One with markers comes from a task whose local activities have committed.
            sorts = ["task", "report"] if b"core_local_activity" in call.request else ["report"]
            sorts += ["publishing task"] * (call.name == _REPORTS[1] and _TALKS in call.request)
        elif call.name.startswith(("Start", "SignalWithStart")) and b" outbox " not in call.request:
            sorts = ["log" if b"tenuto.log.v1" in call.request else "job"] * bool(
                _DIRECT_START.search(call.request)
            )
        elif (request := _OUTBOX_REQUEST.search(call.request)) and "Poll" not in call.name:
            sorts = ["to a run", "outbox"] if call.name.startswith(_TO_A_RUN) else ["outbox"]
            if self._held[request[1]]:
                self.overtaken.append(request[1].decode())
        for sort in sorts:
            if self._due[sort]:
                return await self._due[sort].popleft()(call)
        return await call.forward()

    async def drop_request(self, call):
        raise DroppedError

    async def drop_reply(self, call):
        await call.forward()
        raise DroppedError

    async def drop_reply_late(self, call):
        """By then, a job may have gone on to its next run, or have ended."""
        await call.forward()
        await asyncio.sleep(2)
        raise DroppedError

    async def hold(self, call):
        request = _OUTBOX_REQUEST.search(call.request)[1]
        self._held[request] += 1
        try:
            await asyncio.sleep(_WELL_WITHIN_A_LEASE_SECONDS)
        finally:
            self._held[request] -= 1
        return await call.forward()

    async def deliver_late(self, call):
        """As from a relay that froze at the instant of sending. The server can't refuse a start."""
        if call.name.startswith("SignalWithStart") and not await _has_an_open_run(call):
            return await call.forward()

        async def later():
            await asyncio.sleep(PAST_A_LEASE_SECONDS)
            with suppress(grpc.aio.AioRpcError):
                await call.forward()

        self._late.add(asyncio.create_task(later()))
        raise DroppedError

    async def fail_task(self, call):
        done = api.RespondWorkflowTaskCompletedRequest.FromString(call.request)
        failed = api.RespondWorkflowTaskFailedRequest(
            namespace=done.namespace, task_token=done.task_token, failure={"message": "By the soak"}
        )
        await call.send_instead("RespondWorkflowTaskFailed", failed)
        return await call.forward()  # The server no longer knows it, so the worker evicts the run.


async def _has_an_open_run(call):
    start = api.SignalWithStartWorkflowExecutionRequest.FromString(call.request)
    asked = api.DescribeWorkflowExecutionRequest(
        namespace=start.namespace, execution={"workflow_id": start.workflow_id}
    )
    with suppress(grpc.aio.AioRpcError):
        reply = await call.send_instead("DescribeWorkflowExecution", asked)
        run = api.DescribeWorkflowExecutionResponse.FromString(reply).workflow_execution_info
        # One that this very request has just begun doesn't count.
        return not run.HasField("close_time") and run.start_time.seconds < time.time() - 1
    return False
