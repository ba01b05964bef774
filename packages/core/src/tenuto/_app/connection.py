"""The process's one connection for an app."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from google.protobuf.message import Message
from temporalio import client
from temporalio.api.namespace.v1 import NamespaceInfo
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.common import HeaderCodecBehavior
from temporalio.converter import DataConverter
from temporalio.service import ConnectConfig, RPCError, RPCStatusCode, ServiceClient

from tenuto._app.call_steps import CallStep
from tenuto._app.context_sender import ContextSender
from tenuto._app.runtimes import after_a_call, keep_the_runtime, process_runtime, using_the_runtime
from tenuto._base.errors import ConfigurationError
from tenuto._base.settings.endpoint import Endpoint
from tenuto._base.settings.model import Settings
from tenuto._payloads.data_converter import last_plugins
from tenuto._payloads.limits import DEFAULT_LIMIT, check_size
from tenuto._sdk.service import Rpc, Service, has_default_runtime

_CLIENT_OPTIONS = ("default_workflow_query_reject_condition", "header_codec_behavior")
# The server holds these until a worker answers. Their caller sets the deadline.
_WAITS = ("poll_", "query_workflow", "update_workflow_execution", "execute_multi_operation")
# Smaller requests go out without first asking the server for its limit.
_SURELY_SMALL = 64 * 1024
_NO_DELAY = (
    "it would ignore the start_delay of a standalone activity, and run it at once. "
    "Use activity.with_options(start_delay=...).enqueue(...)."
)

# What a fork inherits belongs to threads that it doesn't have: freeing it could hang.
_inherited: list[object] = []


request_id: ContextVar[str | None] = ContextVar("tenuto_request_id", default=None)
"""The id for a call that may be repeated. The server drops a signal whose id it has had."""


class Connection(Service):
    """Connects on the first call, and again after a fork. Any thread and any loop may use it.

    It sits below the SDK's client, so calls made straight to that get the deadline too.
    """

    def __init__(
        self,
        settings: Settings,
        endpoint: Endpoint,
        converter: DataConverter,
        steps: Sequence[CallStep],
    ) -> None:
        self._steps = [each for each in steps if type(each).around_call is not CallStep.around_call]
        self.endpoint = endpoint
        self.rpc_timeout = settings.rpc_timeout
        self._settings = settings
        self._converter = converter
        self._plugins = [p for p in settings.plugins if isinstance(p, client.Plugin)]
        self._live: ServiceClient | None = None
        self._connecting: dict[int, object] = {}  # By process id: a fork may inherit a holder.
        self._namespace_info: NamespaceInfo | None = None
        self._begin_process()
        super().__init__(self.config)
        self.client = self.client_over(self)

    def client_over(self, service: ServiceClient) -> client.Client:
        """An SDK client with the app's converter, plugins and interceptors."""
        settings = self._settings
        options = {k: v for k, v in settings.client_options.items() if k in _CLIENT_OPTIONS}
        if settings.encryption_keys:
            options["header_codec_behavior"] = HeaderCodecBehavior.CODEC
        interceptors = [i for i in settings.interceptors if isinstance(i, client.Interceptor)]
        return client.Client(
            service,
            namespace=self.endpoint.namespace,
            data_converter=self._converter,
            plugins=[*self._plugins, *last_plugins(settings, self._converter)],
            interceptors=[ContextSender(settings), *interceptors],
            **options,
        )

    async def call(self, rpc: Rpc) -> Any:
        try:
            with using_the_runtime():
                return await self._call(rpc)
        finally:
            after_a_call()

    def let_go(self) -> object:
        held = self._live
        self._live = self.config.runtime = None
        return held

    async def _call(self, rpc: Rpc) -> object:
        if rpc.request.ByteSize() > _SURELY_SMALL:
            check_size(rpc.request, await self.payload_limit(), "A payload of this call")
        if rpc.name == "start_activity_execution":
            await self._refuse_an_ignored_delay(rpc.request)
        if rpc.name.startswith(_WAITS) or getattr(rpc.request, "wait_new_event", False):
            return await rpc.send(await self.live())
        rpc.timeout = rpc.timeout or self.rpc_timeout
        try:
            # The SDK's timeout is for one try. This one also covers connecting and retrying.
            async with asyncio.timeout(rpc.timeout.total_seconds()):
                return await self._send(rpc)
        except TimeoutError:
            raise _no_answer(rpc.timeout.total_seconds()) from None

    async def _send(self, rpc: Rpc) -> object:
        request: Any = rpc.request
        live = await self.live()
        if hasattr(request, "request_id") and (own := request_id.get()):
            request.request_id = own
        send: Callable[[], Awaitable[object]] = functools.partial(rpc.send, live)
        for step in self._steps:
            send = functools.partial(step.around_call, rpc, send, self.client, live)
        return await send()

    async def prepare_for(self, request: Message) -> None:
        """Do now all that a call would wait for before it sends this request."""
        await self.live()
        if request.ByteSize() > _SURELY_SMALL:
            await self.payload_limit()

    async def live(self) -> ServiceClient:
        if (live := self._live) is None or self._pid != os.getpid():
            seconds = self.rpc_timeout.total_seconds()
            try:
                async with asyncio.timeout(seconds):
                    return await self._connect_once()
            except TimeoutError:
                raise _no_answer(seconds) from None
        self._refresh_api_key()
        return live

    async def namespace_info(self, *, refresh: bool = False) -> NamespaceInfo:
        if refresh or self._namespace_info is None:
            request = DescribeNamespaceRequest(namespace=self.endpoint.namespace)
            response = await self.workflow_service.describe_namespace(request, retry=True)
            self._namespace_info = response.namespace_info
        return self._namespace_info

    async def payload_limit(self) -> int:
        return (await self.namespace_info()).limits.blob_size_limit_error or DEFAULT_LIMIT

    async def _refuse_an_ignored_delay(self, start: Any) -> None:
        if start.start_delay.ToNanoseconds():
            can = (await self.namespace_info()).capabilities
            if not getattr(can, "standalone_activity_start_delay", False):
                raise RPCError(_NO_DELAY, RPCStatusCode.INVALID_ARGUMENT, b"")

    def _refresh_api_key(self) -> None:
        source = self.endpoint.api_key
        if not callable(source):
            return
        try:
            key = source().strip()
        except Exception as error:
            raise ConfigurationError(f"The api_key function has failed: {error!r}") from error
        if key != self.config.api_key:
            self.update_api_key(key)

    def update_api_key(self, api_key: str | None) -> None:
        self.config.api_key = api_key
        if self._live:
            self._live.update_api_key(api_key)

    def update_rpc_metadata(self, metadata: Mapping[str, str | bytes]) -> None:
        if self._live:
            self._live.update_rpc_metadata(metadata)

    @property
    def worker_service_client(self) -> Any:
        keep_the_runtime()
        if self._live is None:
            raise RuntimeError("Make a call with this client before giving it to a worker.")
        return self._live.worker_service_client

    def _begin_process(self) -> None:
        if self._live:
            _inherited.append(self._live)
        endpoint = self.endpoint
        options = {
            k: v for k, v in self._settings.client_options.items() if k not in _CLIENT_OPTIONS
        }
        options["rpc_metadata"] = {**endpoint.rpc_metadata, **options.get("rpc_metadata", {})}
        self.config = ConnectConfig(
            target_host=str(endpoint.address),
            api_key=None if callable(endpoint.api_key) else endpoint.api_key,
            tls=endpoint.tls,
            **options,
        )
        self._live = None
        self._pid = os.getpid()

    async def _connect_once(self) -> ServiceClient:
        # The callers are on different loops, or are greenlets, so no one kind of lock suits them.
        me, pid = object(), os.getpid()
        while self._connecting.setdefault(pid, me) is not me:
            await asyncio.sleep(0.005)
        try:
            if self._pid != pid:
                self._begin_process()
            self._refresh_api_key()
            with using_the_runtime():
                self._live = self._live or await self._dial()
            return self._live
        finally:
            del self._connecting[pid]

    async def _dial(self) -> ServiceClient:
        if self.config.runtime is None and not has_default_runtime():
            self.config.runtime = process_runtime(self)
        connect: Callable[[ConnectConfig], Awaitable[ServiceClient]] = ServiceClient.connect
        for plugin in reversed(self._plugins):
            connect = functools.partial(plugin.connect_service_client, next=connect)
        try:
            return await connect(self.config)
        except ValueError as error:
            raise ConfigurationError(
                f"The SDK refuses the connection's settings: {error}"
            ) from None
        except RuntimeError as error:
            raise _refused(str(error)) from None
        except AssertionError as error:
            if "across forks" not in str(error):
                raise
        self.config.runtime = process_runtime(self)
        return await self._dial()


def _no_answer(seconds: float) -> RPCError:
    return RPCError(f"no answer in {seconds:g} s", RPCStatusCode.UNAVAILABLE, b"")


def _refused(message: str) -> RPCError:
    """The SDK reports every failure to connect as a RuntimeError with Rust's debug text."""
    for status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED):
        if f"code: {status.name.title().replace('_', '')}" in message:
            return RPCError(message, status, b"")
    reason = "connection refused" if "ConnectionRefused" in message else message
    return RPCError(reason, RPCStatusCode.UNAVAILABLE, b"")
