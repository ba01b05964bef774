import asyncio
import threading
import uuid
from datetime import timedelta
from typing import Annotated

import pytest
from dependency_injector import containers, providers
from dependency_injector.wiring import Provide, inject
from fastapi import Depends, FastAPI
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session
from temporalio import activity, workflow
from temporalio.common import RetryPolicy

import tenuto
from tenuto_fastapi import SyncTemporalClient, Temporal, TemporalClient

pytest.importorskip("fastapi", minversion="0.121", reason="Depends has no scope")

ONCE = {"start_to_close_timeout": 100, "retry_policy": RetryPolicy(maximum_attempts=1)}
events, state = [], {}


def connection():
    events.append("open")
    try:
        yield {"thread": threading.get_ident()}
    finally:
        events.append("close")


Connection = Annotated[dict, Depends(connection)]


class Repository:
    def __init__(self, connection: Connection, page_size: int = 10):
        self.connection, self.page_size = connection, page_size


async def stream(connection: Connection):
    yield "stream"
    events.append("close stream")


def pool():
    state["pools"] = state.get("pools", 0) + 1
    yield state["pools"]
    state["pool closed"] = True


def fresh():
    return uuid.uuid4()


def get_session():
    with Session(state["engine"]) as session:
        state["opened"].append(session)
        try:
            yield session
            session.commit()
        finally:
            state["closed"].append(session)


class Container(containers.DeclarativeContainer):
    name = providers.Object("from the container")
    session = providers.ContextLocalResource(get_session)


@inject
def named(name: str = Depends(Provide[Container.name])):
    return name


@tenuto.activity(**ONCE)
def threaded(
    connection: Connection,
    repository: Annotated[Repository, Depends()],
    name: str = Depends(named),
    first: uuid.UUID = Depends(fresh),
    second: uuid.UUID = Depends(fresh, use_cache=False),
) -> list:
    on_this_thread = connection["thread"] == threading.get_ident()
    return [
        repository.connection is connection,
        on_this_thread,
        repository.page_size,
        name,
        first != second,
    ]


@tenuto.activity(**ONCE)
def mixed(connection: Connection, stream: str = Depends(stream)) -> str:
    return stream


@activity.defn
async def on_loop(
    connection: Connection,
    stream: str = Depends(stream),
    pool: int = Depends(pool, scope="lifespan"),
) -> list:
    return [stream, pool]


@tenuto.activity(**ONCE)
def start_another(id: str, client: SyncTemporalClient = tenuto.INJECTED) -> str:
    return client.start_workflow(Many.run, "mixed", 0, id=id).id


@tenuto.activity(**ONCE)
async def start_another_async(id: str, client: TemporalClient = tenuto.INJECTED) -> str:
    return (await client.start_workflow(Many.run, "mixed", 0, id=id)).id


def _write(number, session):
    state["together"].wait(60)
    session.execute(text("INSERT INTO ledger VALUES (:number)"), {"number": number})
    if number % 3 == 0:
        raise LookupError


@tenuto.activity(**ONCE, non_retryable=LookupError)
def write_by_depends(number: int, session: Session = Depends(get_session)) -> None:
    _write(number, session)


@tenuto.activity(**ONCE, non_retryable=LookupError)
def write_by_provide(number: int, session: Session = Provide[Container.session]) -> None:
    _write(number, session)


@workflow.defn
class One:
    @workflow.run
    async def run(self, name: str, args: list) -> object:
        return await workflow.execute_activity(
            name,
            args=args,
            start_to_close_timeout=timedelta(seconds=9),
            retry_policy=ONCE["retry_policy"],
        )


@workflow.defn
class Many:
    @workflow.run
    async def run(self, name: str, count: int) -> None:
        await asyncio.gather(
            *(globals()[name].execute(n) for n in range(count)), return_exceptions=True
        )


@pytest.fixture
def api():
    events.clear()
    state.clear()
    return FastAPI()


@pytest.fixture
def create(api, server):
    own = {
        "address": server.address,
        "task_queue": uuid.uuid4().hex,
        "modules": __name__,
        "container": Container(),
    }
    return lambda **settings: Temporal(api, **own | settings)


@pytest.fixture
def run(create, id):
    temporal = create()
    with temporal.worker():
        yield lambda name, *args: temporal.client.execute_workflow(One.run, name, list(args), id=id)
    assert state["pool closed"]


def test_sub_dependencies_share_one_value_an_attempt(run):
    assert [run("threaded"), run("threaded")] == [[True, True, 10, "from the container", True]] * 2
    assert events == ["open", "close"] * 2


def test_async_dependencies_in_both_kinds_of_activity(run):
    assert [run("mixed"), run("on_loop"), run("on_loop")] == [
        "stream",
        ["stream", 1],
        ["stream", 1],
    ]
    assert events == ["open", "close stream", "close"] * 3


def test_overrides_apply_while_the_worker_runs(api, run):
    api.dependency_overrides[stream] = lambda: "override"
    assert run("mixed") == "override"
    api.dependency_overrides.clear()
    assert run("mixed") == "stream"


@pytest.mark.parametrize("name", ["start_another", "start_another_async"])
def test_an_activity_gets_the_apps_client(run, id, name):
    assert run(name, f"{id}-other") == f"{id}-other"


@pytest.mark.parametrize(
    "parameter",
    ["request: Request", "token: str = Header(None)", "page: int", "token=Depends(HTTPBearer())"],
)
def test_a_dependency_that_needs_the_request_is_refused_by_name(create, package, parameter):
    source = f"""
        import tenuto
        from fastapi import Depends, Header, Request
        from fastapi.security import HTTPBearer
        def current_user({parameter}): ...
        def audit(user=Depends(current_user)): ...
        @tenuto.activity(start_to_close_timeout=1)
        def refund(audit=Depends(audit)): ...
    """
    culprit = "HTTPBearer" if "Bearer" in parameter else "current_user"
    with pytest.raises(
        tenuto.ConfigurationError,
        match=f"refund, parameter 'audit': the dependency {culprit} takes",
    ):
        create(modules=package({"a.py": source})).worker().__enter__()


@pytest.mark.parametrize("name", ["write_by_depends", "write_by_provide"])
def test_200_concurrent_attempts_each_have_a_session_and_only_successes_commit(
    create, postgres, id, name
):
    database = postgres.create_database()
    postgres.query("CREATE TABLE ledger (number int)", database=database)
    engine = create_engine(postgres.url(database, "postgresql+psycopg"), pool_size=200)
    state.update(engine=engine, opened=[], closed=[], together=threading.Barrier(200))
    temporal = create(concurrency=200)
    with temporal.worker():
        temporal.client.execute_workflow(Many.run, name, 200, id=id, timeout=120)
    assert engine.pool.checkedout() == 0
    engine.dispose()
    assert len(set(state["opened"])) == len(state["closed"]) == len(set(state["closed"])) == 200
    committed = postgres.query("SELECT number FROM ledger ORDER BY 1", database=database)
    assert committed == [(number,) for number in range(200) if number % 3]
