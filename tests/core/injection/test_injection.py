"""dependency-injector and the protocol for other containers. FastAPI's Depends has its own file."""

import asyncio
import re
import threading
from contextlib import asynccontextmanager, contextmanager, nullcontext
from datetime import timedelta
from typing import Annotated

import pytest
from dependency_injector import containers, providers
from dependency_injector.wiring import Closing, Provide, Provider, inject
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy

import tenuto
from scripts.processes import wait_until
from tenuto._worker.checks.offline import check

ONCE = {"start_to_close_timeout": 20, "retry_policy": RetryPolicy(maximum_attempts=1)}
events = []


@contextmanager
def recorded(name):
    events.append(f"open {name}")
    try:
        yield name
    except BaseException as error:
        events.append(f"close {name} {type(error).__name__}")
        if name != "swallower":
            raise
    else:
        events.append(f"close {name}")


def resource(name, *needs):
    with recorded(name) as value:
        yield value


async def async_resource(name, *needs):
    with recorded(name) as value:
        await asyncio.sleep(0)
        yield value


async def fetch_token():
    await asyncio.sleep(0)
    return "token"


class Inner(containers.DeclarativeContainer):
    prefix = providers.Dependency()
    label = providers.Callable("{}-inner".format, prefix)


class Container(containers.DeclarativeContainer):
    config = providers.Configuration()
    gateway = providers.ThreadSafeSingleton(dict, url=config.url)
    inner = providers.Container(Inner, prefix=config.url)
    token = providers.Coroutine(fetch_token)
    header = providers.Factory("Bearer {}".format, providers.Callable(fetch_token))
    engine = providers.Resource(resource, "engine")
    unused = providers.Resource(resource, "unused")
    session = providers.ContextLocalResource(resource, "session", engine)
    repository = providers.Factory(dict, session=session)
    swallower = providers.ContextLocalResource(resource, "swallower")
    stream = providers.ContextLocalResource(async_resource, "stream")
    chosen = providers.Selector(config.kind, real=unused, fake=providers.Object("fake"))


@tenuto.activity(**ONCE)
def values(
    number: int,
    gateway: dict = Provide[Container.gateway],
    port: int = Provide[Container.config.port.as_int()],
    label: Annotated[str, Provide[Container.inner.label]] = tenuto.INJECTED,
    *,
    token: str = Provide["token"],
    header: str = Provide[Container.header],
    chosen: str = Provide[Container.chosen],
    later: object = Provider[Container.gateway],
) -> list:
    return [number, gateway, port, label, token, header, chosen, later() is gateway]


@activity.defn
@inject
async def plain_values(
    number: int, token: str = Provide[Container.token], gateway: dict = Provide[Container.gateway]
) -> list:
    return [number, token, gateway]


class Store:
    def __init__(self, repository: dict = Provide[Container.repository]):
        self.repository = repository

    @activity.defn
    @inject
    def store(self, session: str = Closing[Provide[Container.session]]) -> bool:
        return self.repository["session"] is session


def _end(how):
    events.append("body")
    if how == "failure":
        raise LookupError
    return object() if how == "bad result" else None


@tenuto.activity(**ONCE, auto_heartbeat=True, heartbeat_timeout=2, no_thread_cancel_exception=False)
def scoped(
    how: str,
    stream: str = Provide[Container.stream],
    repository: dict = Provide[Container.repository],
    swallower: str = Provide[Container.swallower],
) -> None:
    result = _end(how)
    while how == "cancellation":
        threading.Event().wait(0.01)
    return result


@tenuto.activity(**ONCE, auto_heartbeat=True, heartbeat_timeout=2)
async def scoped_async(
    how: str,
    stream: str = Provide[Container.stream],
    repository: dict = Provide[Container.repository],
    swallower: str = Provide[Container.swallower],
) -> None:
    result = _end(how)
    if how == "cancellation":
        await asyncio.Event().wait()
    return result


@workflow.defn
class Run:
    @workflow.run
    async def run(self, name: str, args: list) -> object:
        return await workflow.execute_activity(
            name,
            args=args,
            start_to_close_timeout=timedelta(seconds=20),
            # Only a cancellation needs quick heartbeats. Elsewhere a stall would fail the attempt.
            heartbeat_timeout=timedelta(seconds=2) if "cancellation" in args else None,
            retry_policy=ONCE["retry_policy"],
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )


@pytest.fixture
def container():
    events.clear()
    return Container(config={"url": "pay", "port": "80", "kind": "fake"})


@pytest.fixture(params=["unwired", "wired"])
def app(make_temporal, container, request):
    if request.param == "wired":
        container.wire([__name__])
    made = make_temporal(container=container)
    with made.worker():
        yield made
    container.unwire()


def test_every_kind_of_provider(app, container, id):
    def run(name, *args):
        return app.client.execute_workflow(Run.run, name, list(args), id=id)

    assert run("values", 1) == [
        1,
        {"url": "pay"},
        80,
        "pay-inner",
        "token",
        "Bearer token",
        "fake",
        True,
    ]
    assert run("plain_values", 2) == [2, "token", {"url": "pay"}]
    with container.gateway.override({"url": "test"}):
        assert run("plain_values", 2)[2] == {"url": "test"}
    assert [run("store"), run("store")] == [True, True]
    assert events == ["open engine", *["open session", "close session"] * 2]


@pytest.mark.parametrize("name", ["scoped", "scoped_async"])
@pytest.mark.parametrize(
    ("how", "seen"),
    [
        ("success", ""),
        ("failure", " LookupError"),
        ("bad result", " TypeError"),
        ("cancellation", " CancelledError"),
    ],
)
def test_resources_close_in_reverse_order_and_see_the_exception(
    make_temporal, container, id, name, how, seen
):
    app = make_temporal(container=container)
    with app.worker():
        handle = app.client.start_workflow(Run.run, name, [how], id=id)
        if how == "cancellation":
            wait_until(lambda: "body" in events)
            handle.cancel()
        with pytest.raises(WorkflowFailureError) if seen else nullcontext():
            handle.result()
    opened = ["stream", "session", "swallower"]
    assert events == [
        "open engine",
        *(f"open {each}" for each in opened),
        "body",
        *(f"close {each}{seen}" for each in reversed(opened)),
        "close engine",
    ]


def test_outside_an_attempt_the_container_works_as_before(app, container):
    container.session()
    container.session.shutdown()
    assert events == ["open engine", "open session", "close session"]


def test_a_resource_that_the_app_opened_is_the_apps_to_close(make_temporal, container):
    container.engine.init()
    with make_temporal(container=container).worker():
        pass
    assert events == ["open engine"]
    container.shutdown_resources()


@pytest.mark.parametrize(
    "call", [lambda: values.execute(1, {}), lambda: values.execute(1, token="x")]
)
def test_passing_an_injected_parameter(call):
    with pytest.raises(TypeError, match="The worker injects gateway, port"):
        call()


def test_injected_parameters_come_last():
    def backwards(gateway=Provide[Container.gateway], amount=1): ...

    with pytest.raises(
        tenuto.ConfigurationError, match="'amount' comes after the injected 'gateway'"
    ):
        tenuto.activity(**ONCE)(backwards)


WIRED = """
    import tenuto
    from dependency_injector import containers, providers
    from dependency_injector.wiring import Closing, Provide
    from fastapi import Depends

    class Other(containers.DeclarativeContainer):
        thing = providers.Object(1)

    class Container(containers.DeclarativeContainer):
        config = providers.Configuration()
        session = providers.ContextLocalResource(list)
        shared = providers.Resource(list)
        racy = providers.Singleton(dict)
        holder = providers.ThreadSafeSingleton(dict, repository=providers.Factory(list, session))
        asker = providers.ThreadSafeSingleton(dict, sessions=session.provider)
        open_ended = providers.Dependency()

    container = Container()

    @tenuto.activity(start_to_close_timeout=1)
    %s pay(gateway=%s): ...
"""


@pytest.mark.parametrize(
    ("kind", "marker", "said"),
    [
        ("def", "Provide['gatway']", "error E007: .* no provider for 'gatway'"),
        ("def", "Provide[Other.thing]", "error E007: .* no provider for its marker"),
        ("def", "Provide[Container.open_ended]", "error E007: .* open_ended has no value"),
        (
            "def",
            "Provide[Container.config.url.required()]",
            "error E007: .* config.url has no value",
        ),
        (
            "def",
            "Provide[Container.holder]",
            "error E008: .* holder outlives an attempt, but holds session",
        ),
        (
            "def",
            "Provide[Container.racy]",
            "warning W003: .* racy is a Singleton.*ThreadSafeSingleton",
        ),
        ("def", "Closing[Provide[Container.shared]]", "error E018: .*ContextLocalResource"),
        ("def", "Depends(dict)", "error E007: .*tenuto_fastapi.Temporal"),
        ("def", "tenuto.INJECTED", "error E007: .*tenuto.Injector"),
        ("async def", "Provide[Container.racy]", None),
        ("def", "Provide[Container.asker]", None),
    ],
)
def test_wiring_is_checked(make_temporal, package, kind, marker, said):
    name = package({"pay.py": WIRED % (kind, marker)})
    app = make_temporal(modules=name, container=f"{name}.pay.container")
    found = [str(problem) for problem in check(app._application)]
    assert len(found) == bool(said)
    if said:
        assert re.match(said, found[0])
        assert f"{name}.pay.pay, parameter 'gateway'" in found[0]
    if said and said.startswith("error"):
        with pytest.raises(tenuto.ConfigurationError, match="parameter 'gateway'"):
            app.worker().__enter__()


@pytest.mark.parametrize(
    ("container", "message"),
    [
        (None, "Set container to"),
        (Container, "not the class Container"),
        ("absent.container", "can't be loaded"),
        ({}, "is a dict"),
    ],
)
def test_a_wrong_container_setting(make_temporal, container, message):
    with pytest.raises(tenuto.ConfigurationError, match=message):
        make_temporal(container=container).worker().__enter__()


class ByName:
    def __init__(self, is_async):
        self.is_async = is_async

    def provides(self, parameter):
        return parameter.annotation is str

    def attempt(self):
        return self._async_scope() if self.is_async else self._scope()

    @contextmanager
    def _scope(self):
        with recorded("scope"):
            yield lambda parameter: parameter.name

    @asynccontextmanager
    async def _async_scope(self):
        with recorded("scope"):
            yield lambda parameter: asyncio.sleep(0, parameter.name)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_another_container(make_temporal, package, container, id, is_async, kind):
    source = f"""
        import tenuto
        from temporalio import workflow
        @tenuto.activity(start_to_close_timeout=5)
        {kind} names(a: str = tenuto.INJECTED, b: str = tenuto.INJECTED) -> str:
            return a + b
        @workflow.defn
        class Names:
            @workflow.run
            async def run(self) -> str:
                return await names.execute()
    """
    app = make_temporal(modules=package({"names.py": source}), container=ByName(is_async))
    with app.worker():
        assert app.client.execute_workflow("Names", id=id) == "ab"
    assert events == ["open scope", "close scope"]
