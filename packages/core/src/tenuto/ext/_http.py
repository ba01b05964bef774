"""The HTTP helpers, as replies that an extension turns into its own responses."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import ClassVar, Unpack

from tenuto._api.temporal import Temporal
from tenuto._base.loops import run_blocking
from tenuto._client.bridge import block, block_with_context
from tenuto._features.outbox.joining import atell_hooks, tell_hooks
from tenuto._features.outbox.terms import KeyReusedError
from tenuto._http import codec, errors, starting
from tenuto._http.events import LAST_ID_HEADER, EventStream, events_reply
from tenuto._http.replies import Reply


class Replies:
    """The replies that docs/http.md describes, for one app."""

    KEY_HEADER: ClassVar[str] = starting.KEY_HEADER
    """The header whose value `start` takes as `key`."""
    LAST_ID_HEADER: ClassVar[str] = LAST_ID_HEADER
    """The header whose value `events` takes as `last_id`."""
    MAX_KEY_LENGTH: ClassVar[int] = starting.MAX_KEY_LENGTH
    """The most characters that a key may have."""
    ERRORS: ClassVar[Mapping[type[Exception], tuple[int, str]]] = errors.STATUSES
    """The errors that have a reply, each with its HTTP status and `detail` text."""

    def __init__(self, temporal: Temporal) -> None:
        self._app = temporal._application

    @staticmethod
    def to_error(error: Exception) -> Reply | None:
        """The reply to one of `ERRORS`, and None for any other."""
        return errors.reply_to(error)

    async def astart(
        self,
        key: str | None,
        workflow: object,
        args: Sequence[object],
        status_url: Callable[[str], object],
        **options: Unpack[starting.ReplyOptions],
    ) -> Reply:
        """Start a workflow. Answer with its result if that comes within `wait`, or with 202."""
        with suppress(KeyReusedError):
            prepared = await starting.prepare(self._app, key, workflow, args, {**options})
            if isinstance(prepared, Reply):
                return prepared
            if prepared.job:
                await atell_hooks(prepared.job, "start_response")
            return await starting.start_reply(self._app, prepared, status_url)
        return Reply.problem(422, starting.KEY_REUSED)

    def start(
        self,
        key: str | None,
        workflow: object,
        args: Sequence[object],
        status_url: Callable[[str], object],
        **options: Unpack[starting.ReplyOptions],
    ) -> Reply:
        """`astart` for a blocking view."""
        app = self._app
        with suppress(KeyReusedError):
            prepared = block_with_context(app, starting.prepare, app, key, workflow, args, options)
            if isinstance(prepared, Reply):
                return prepared
            if prepared.job:
                tell_hooks(prepared.job, "start_response")
            return block_with_context(app, starting.start_reply, app, prepared, status_url)
        return Reply.problem(422, starting.KEY_REUSED)

    async def astatus(self, workflow_id: str) -> Reply:
        """Reply with a workflow's status. The view must authorise the caller first."""
        return await starting.status_reply(self._app, workflow_id)

    def status(self, workflow_id: str) -> Reply:
        """`astatus` for a blocking view."""
        return block(self.astatus, workflow_id)

    async def aevents(
        self,
        workflow_id: str,
        last_id: str | None,
        *,
        wait_for_start: bool = False,
        is_brief: bool = False,
    ) -> Reply | EventStream:
        """A workflow's server-sent events, or the reply that says why there are none.

        `is_brief` ends the stream after 20 s, for a server that would kill a longer request.
        """
        return await events_reply(
            self._app, workflow_id, last_id, wait_for_start=wait_for_start, is_brief=is_brief
        )

    def events(
        self,
        workflow_id: str,
        last_id: str | None,
        *,
        wait_for_start: bool = False,
        is_brief: bool = False,
    ) -> Reply | EventStream:
        """`aevents` for a blocking view."""
        return block(
            self.aevents, workflow_id, last_id, wait_for_start=wait_for_start, is_brief=is_brief
        )


class CodecEndpoint:
    """The endpoint through which Temporal's UI and CLI read encrypted payloads."""

    ACTIONS: ClassVar[tuple[str, ...]] = codec.ACTIONS
    """The last segment of each of the endpoint's paths."""
    BYTES_TO_READ: ClassVar[int] = codec.MAX_BODY_BYTES + 1
    """The most bytes of a request's body that a view needs to read."""

    def __init__(self, temporal: Temporal) -> None:
        self._app = temporal._application

    @staticmethod
    def require_check(authorize: object) -> None:
        """Raise ConfigurationError unless `authorize`, which guards the endpoint, is callable."""
        codec.require_check(authorize)

    def preflight(self) -> Reply:
        """The reply to OPTIONS, which needs no authorisation."""
        return codec.preflight(self._app)

    def refusal(self, verdict: object, content_type: str | None) -> Reply | None:
        """Before the body is read: the reply that refuses, or None. `verdict` is `authorize`'s."""
        return codec.refusal(self._app, verdict, content_type)

    async def aconvert(self, action: str, body: bytes) -> Reply:
        """Encode or decode the payloads in a request's body."""
        return await codec.convert(self._app, action, body)

    def convert(self, action: str, body: bytes) -> Reply:
        """`aconvert` for a blocking view."""
        return run_blocking(self.aconvert(action, body))
