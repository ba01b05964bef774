"""A connection that records what is started, and reaches no server."""

import functools
import uuid
from typing import Any, NoReturn

from temporalio.api.namespace.v1 import NamespaceInfo
from temporalio.client import WorkflowFailureError

from tenuto._app.application import Application
from tenuto._base.errors import ConfigurationError
from tenuto._base.generics import Hint
from tenuto._base.loops import apart
from tenuto._client.bridge import afterwards
from tenuto._database.stores import beside_the_orm
from tenuto._features.in_tests.hurrying import MOST_ATTEMPTS
from tenuto._features.in_tests.inline import InlineJob
from tenuto._features.in_tests.record import Entry, of_this_test
from tenuto._features.jobs import names
from tenuto._features.jobs.job import JobState
from tenuto._features.jobs.sent import SentJob
from tenuto._features.maps.items import value_of
from tenuto._features.outbox.recording import Offline
from tenuto._features.outbox.requests import KINDS, target_of
from tenuto._payloads.limits import DEFAULT_LIMIT, check_size
from tenuto._sdk.service import Rpc

_TAKEN = {kind.rpc for kind in KINDS.values()} | {"terminate_workflow_execution"}


class OfflineConnection(Offline):
    def __init__(self, app: Application) -> None:
        super().__init__(app.settings, app.endpoint, app.converter, ())
        self._app = app

    async def call(self, rpc: Rpc) -> Any:
        request: Any = rpc.request
        if rpc.name not in _TAKEN:
            self._refuse("answer this call")
        check_size(request, DEFAULT_LIMIT, "A payload of this call")
        take = functools.partial(self.take, request)
        # An inline job must begin where the ORM keeps the test's connection, which is off the loop.
        if (later := afterwards.get()) is not None:
            later.append(take)
        else:
            await beside_the_orm(self._app.databases, take)
        response: Any = rpc.response_type()
        if hasattr(response, "run_id"):
            response.run_id, response.started = str(uuid.uuid4()), True
        return response

    def take(self, request: Any) -> None:
        id, entries = target_of(request), of_this_test()
        unfinished = [each for each in entries if each.id == id and not each.is_over]
        waiting = next((each for each in unfinished if each.state is JobState.WAITING), None)
        name = hasattr(request, "workflow_type") and names.activity_of(request.workflow_type.name)
        if not (hasattr(request, "workflow_type") or hasattr(request, "activity_type")):
            if waiting and waiting.job and getattr(request, "signal_name", "") == names.MORE_ITEMS:
                apart(waiting.job.add_part(request.input))
                self._run_if_whole(waiting)
        elif waiting and (name or hasattr(request, "signal_name")):
            if name and hasattr(request, "signal_name"):  # Debounced, so the last arguments count.
                waiting.request = request
        else:
            entries.append(entry := Entry(self._app, id, request))
            # A job that enqueues itself would never end, since delays are left out.
            if name and self._settings.in_tests == "inline" and len(unfinished) < MOST_ATTEMPTS:
                entry.job = apart(SentJob.read(self.client, request.input, request.header))
                if not entry.job.plan.is_by_name:
                    self._run_if_whole(entry)

    def _run_if_whole(self, entry: Entry) -> None:
        assert entry.job
        if (many := entry.job.plan.many) is None or len(entry.job.items) == many.count:
            name = str(names.activity_of(entry.request.workflow_type.name))
            inline = InlineJob(self._app, name, entry.id, entry.job)
            entry.state = JobState.RUNNING
            entry.outcomes = inline.run()
            entry.state, entry.error = inline.state, inline.error
            inline.end()
            entry.is_over = True

    def state_of(self, id: str) -> JobState:
        """What has only been recorded goes on waiting."""
        return next((e.state for e in reversed(of_this_test()) if e.id == id), JobState.UNSENT)

    def result_of(self, id: str, hint: Hint) -> object:
        """What the latest inline job with that id has returned. `hint` is for each of its items."""
        ended = [each for each in of_this_test() if each.id == id and each.outcomes is not None]
        if not (ended and (job := ended[-1].job)):
            self._refuse(f"run {id!r}, and it has no result")
        if error := ended[-1].error:
            raise WorkflowFailureError(cause=error)
        outcomes, many = ended[-1].outcomes or [], job.plan.many
        values = [value_of(each, hint, self._converter.payload_converter) for each in outcomes]
        return values if many else values[0]

    async def namespace_info(self, *, refresh: bool = False) -> NamespaceInfo:
        return NamespaceInfo()

    async def live(self) -> NoReturn:
        self._refuse("be reached")

    def _refuse(self, what: str) -> NoReturn:
        raise ConfigurationError(
            f"{self._app.framework.spell_setting('in_tests')} is {self._settings.in_tests!r}, so "
            f"no server can {what}. Give this test the kit's temporal_env, or set it to 'connect'."
        )
