import asyncio
import uuid
from contextlib import asynccontextmanager

import httpx2
import pytest
from fastapi import Depends, FastAPI, Request
from fastapi.testclient import TestClient
from starlette.authentication import AuthCredentials, SimpleUser
from starlette.middleware.authentication import AuthenticationMiddleware
from temporalio import workflow

import tenuto
from scripts.processes import free_port
from tenuto_fastapi import SyncTemporalClient, Temporal, TemporalClient, get_client, get_sync_client


@tenuto.activity(start_to_close_timeout=10)
async def loop_id() -> int:
    return id(asyncio.get_running_loop())


@workflow.defn
class Look:
    @workflow.run
    async def run(self) -> dict:
        return {"loop": await loop_id.execute(), **tenuto.current_context()}


@pytest.fixture
def create_app(server):
    def create(app=None, **settings):
        app = app or FastAPI()
        own = {
            "address": server.address,
            "task_queue": uuid.uuid4().hex,
            "modules": __name__,
            "worker": True,
        }
        Temporal(app, **own | settings)

        @app.get("/async")
        async def start(client: TemporalClient):
            seen = await client.execute_workflow(Look.run, id=uuid.uuid4().hex)
            return seen | {"loop": seen["loop"] == id(asyncio.get_running_loop())}

        @app.get("/sync")
        def start_blocking(client: SyncTemporalClient):
            return client.execute_workflow(Look.run, id=uuid.uuid4().hex)

        return app

    return create


def test_both_clients_and_the_worker_inside(create_app):
    with TestClient(create_app(), headers={"X-Request-ID": "r-1"}) as http:
        assert http.get("/async").json() == {"loop": True, "request_id": "r-1"}
        assert http.get("/sync").json()["request_id"] == "r-1"


def test_the_user_of_starlettes_authentication(create_app):
    class Backend:
        async def authenticate(self, connection):
            return AuthCredentials(), SimpleUser("ada")

    app = FastAPI()
    app.add_middleware(AuthenticationMiddleware, backend=Backend())
    with TestClient(create_app(app)) as http:
        assert [http.get(path).json()["user_id"] for path in ("/async", "/sync")] == ["ada"] * 2


def test_the_app_keeps_its_lifespan_and_the_worker_runs_within_it(create_app):
    watching = []

    @asynccontextmanager
    async def lifespan(app):
        watching.append(len(asyncio.all_tasks()))
        yield {"greeting": "hello"}
        await asyncio.sleep(0)
        watching.append(len(asyncio.all_tasks()))

    app = create_app(FastAPI(lifespan=lifespan))

    @app.get("/state")
    async def state(request: Request):
        return [request.state.greeting, len(asyncio.all_tasks())]

    with TestClient(app) as http:
        http.get("/async")
        greeting, tasks = http.get("/state").json()
    assert greeting == "hello"
    assert watching[0] == watching[1] < tasks - 3


def test_dependency_overrides(create_app):
    class Stand:
        def execute_workflow(self, *args, **options):
            return {"from": "override"}

    app = create_app(worker=False)
    app.dependency_overrides[get_sync_client] = Stand
    assert TestClient(app).get("/sync").json() == {"from": "override"}
    app.dependency_overrides[get_client] = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        TestClient(app).get("/async")


def test_the_app_serves_while_temporal_is_down(create_app):
    with TestClient(create_app(address=f"127.0.0.1:{free_port()}")) as http:
        assert http.get("/docs").status_code == 200
        with pytest.raises(tenuto.UnavailableError):
            http.get("/async")


def test_a_wiring_mistake_stops_the_start(create_app):
    with pytest.raises(tenuto.ConfigurationError, match="absent"):
        TestClient(create_app(modules="absent")).__enter__()


APP = {
    "main.py": """
        from contextlib import asynccontextmanager
        from fastapi import FastAPI
        from tenuto_fastapi import Temporal, TemporalClient
        import jobs

        @asynccontextmanager
        async def lifespan(app):
            jobs.state.append("open")
            yield
            print("closed")

        app = FastAPI(lifespan=lifespan)
        temporal = Temporal(app, modules="jobs", worker=True)

        @app.post("/{id}")
        async def start(id: str, client: TemporalClient):
            return (await client.start_workflow(jobs.Job.run, id=id)).id
    """,
    "jobs.py": """
        import tenuto
        from temporalio import activity, workflow
        state = []

        @tenuto.activity(start_to_close_timeout=60)
        async def finish_last() -> list[str]:
            print("began")
            await activity.wait_for_worker_shutdown()
            print("finished with", state)
            return state

        @workflow.defn
        class Job:
            @workflow.run
            async def run(self) -> list[str]:
                return await finish_last.execute()
    """,
}


def test_under_uvicorn_the_worker_stops_with_the_app(project, id):
    port = free_port()
    process = project.write(APP).start("uvicorn", "main:app", f"--port={port}").wait_for_port(port)
    assert httpx2.post(f"http://127.0.0.1:{port}/{id}", trust_env=False).json() == id
    process.wait_for("began").stop()
    assert "finished with ['open']\nclosed\n" in process.output


def test_a_worker_apart_runs_the_lifespan_and_no_second_worker(project, id):
    worker = project.write(APP).start("tenuto", "--app", "main:temporal", "worker")
    project.client.start_workflow("Job", id=id, task_queue=project.queue)
    assert worker.wait_for("began").stop() == 0
    assert "finished with ['open']\nclosed\n" in worker.output
    assert worker.output.count("Tenuto worker is ready") == 1


def test_a_def_dependency_binds_the_context_for_its_request(create_app):
    def tenant(name: str = ""):
        with tenuto.bind_context(**{"tenant": name} if name else {}):
            yield

    with TestClient(create_app(FastAPI(dependencies=[Depends(tenant)]))) as http:
        for path in ("/async", "/sync"):
            assert http.get(f"{path}?name=acme").json()["tenant"] == "acme"
            assert "tenant" not in http.get(path).json()


def test_declaring_a_schedule_in_a_route_is_an_error(create_app):
    app = create_app(worker=False)
    app.get("/plan")(lambda: tenuto.schedule("report", Look.run, every=60))
    with pytest.raises(tenuto.TenutoError, match="use client.set_schedule"):
        TestClient(app).get("/plan")
