"""One behaviour, in all three frameworks."""

import json
import uuid
from dataclasses import dataclass

import pytest
from django.test import Client, override_settings
from django.urls import path
from fastapi import FastAPI, Request
from fastapi.testclient import TestClient
from flask import Flask, request
from temporalio import activity, workflow
from temporalio.exceptions import ApplicationError

import tenuto
import tenuto_django
import tenuto_fastapi
import tenuto_flask
from scripts.processes import free_port, wait_until
from tenuto import ext
from tenuto._http.idempotency import fingerprint_of
from tenuto_django import http as django_http
from tenuto_fastapi import http as fastapi_http
from tenuto_flask import http as flask_http

urlpatterns = []


@workflow.defn
class Book:
    def __init__(self):
        self.released = False

    @workflow.run
    async def run(self, how: str) -> str:
        if how == "fail":
            raise ApplicationError("SECRET")
        if how == "refuse":
            await refuse.execute()
        if how == "slow":
            tenuto.set_progress(1, 2, "Waiting")
        await workflow.wait_condition(lambda: how != "slow" or self.released)
        return workflow.info().run_id

    @workflow.signal
    def release(self) -> None:
        self.released = True

    @workflow.update
    def change(self) -> None:
        raise ApplicationError("SECRET", type="Refusal")

    @workflow.update
    def move(self) -> None: ...

    @move.validator
    def may_move(self) -> None:
        raise tenuto.Refusal("The trip has begun.")


@tenuto.activity(start_to_close_timeout=10, retry_on=Exception)
def refuse() -> None:
    raise tenuto.Refusal("No rooms <left>.") from ValueError("SECRET")


@tenuto.activity(start_to_close_timeout=10)
def book_at_once(how: str) -> str:
    return activity.info().workflow_run_id


def arguments(query):
    how = "SECRET" * 400_000 if query["how"] == "large" else query["how"]
    options = {name: query[name] for name in ("id", "user") if name in query}
    return (book_at_once if how == "job" else Book.run, how), {
        "wait": 0.2 if how == "slow" else 20,
        "status_url": "/status/{}".format,
        **options,
    }


def poke(client, action, id):
    handle = client.get_workflow_handle(id)
    refuse() if action == "call" else None
    if timeout := {"glance": 0.1, "wait": 20}.get(action):
        handle.result(timeout=timeout)
    else:
        handle.execute_update(action)


def with_django(settings, configure):
    def start(request):
        args, options = arguments(request.GET)
        with tenuto.bind_context(tenant=request.GET.get("tenant")):
            return django_http.start_response(request, *args, **options)

    configure(**settings)
    urlpatterns[:] = [
        path("start", start),
        path("status/<id>", lambda request, id: django_http.status_response(id)),
        path(
            "poke/<action>/<id>",
            lambda request, **where: poke(tenuto_django.temporal.client, **where),
        ),
    ]
    return tenuto_django.temporal, Client()


def with_async_django(settings, configure):
    async def start(request):
        args, options = arguments(request.GET)
        with tenuto.bind_context(tenant=request.GET.get("tenant")):
            return await django_http.astart_response(request, *args, **options)

    async def status(request, id):
        return await django_http.astatus_response(id)

    pair = with_django(settings, configure)
    urlpatterns[:2] = [path("start", start), path("status/<id>", status)]
    return pair


def with_flask(settings, configure):
    app = Flask(__name__)
    temporal = tenuto_flask.Temporal(app, **settings)
    flask_http.add_error_handlers(app)

    @app.get("/start")
    def start():
        args, options = arguments(request.args)
        with tenuto.bind_context(tenant=request.args.get("tenant")):
            return flask_http.start_response(*args, **options)

    app.get("/status/<workflow_id>")(flask_http.status_response)
    app.get("/poke/<action>/<id>")(lambda **where: poke(temporal.client, **where))
    return temporal, app.test_client()


def with_fastapi(settings, configure):
    app = FastAPI()
    temporal = tenuto_fastapi.Temporal(app, **settings)
    fastapi_http.add_error_handlers(app)

    @app.get("/start", **fastapi_http.start_schema(str))
    async def start(request: Request):
        args, options = arguments(request.query_params)
        with tenuto.bind_context(tenant=request.query_params.get("tenant")):
            return await fastapi_http.start_response(request, *args, **options)

    app.get("/status/{workflow_id}", **fastapi_http.status_schema(str))(
        fastapi_http.status_response
    )
    app.get("/poke/{action}/{id}")(lambda action, id: poke(temporal.client, action, id))
    return temporal, TestClient(app)


@pytest.fixture(params=[with_django, with_async_django, with_flask, with_fastapi])
def create(request, server, configure):
    def create(**more):
        settings = {
            "address": server.address,
            "task_queue": uuid.uuid4().hex,
            "modules": __name__,
        } | more
        temporal, http = request.param(settings, configure)

        def get(url, key=None):
            response = http.get(url, headers={"Idempotency-Key": key} if key else {})
            assert "SECRET" not in response.text
            assert "Traceback" not in response.text
            return response.status_code, json.loads(response.text), response.headers

        return temporal, get

    with override_settings(
        ROOT_URLCONF=__name__, MIDDLEWARE=["tenuto_django.http.ErrorMiddleware"]
    ):
        yield create


@pytest.fixture
def app(create):
    temporal, get = create()
    with temporal.worker():
        yield temporal, get


def test_the_result_if_it_comes_in_time_and_else_a_status_url(app):
    temporal, get = app
    status, body, _ = get("/start?how=quick")
    assert (status, body["status"], set(body)) == (200, "completed", {"id", "status", "result"})
    status, body, headers = get("/start?how=slow")
    assert (status, body["status"], headers["Location"]) == (202, "running", body["status_url"])
    progress = {"done": 1, "total": 2, "message": "Waiting"}
    running = (200, {"id": body["id"], "status": "running", "progress": progress})
    wait_until(lambda: get(body["status_url"])[:2] == running)
    handle = temporal.client.get_workflow_handle(body["id"])
    handle.signal(Book.release)
    assert handle.result() == get(body["status_url"])[1]["result"]
    status, body, _ = get("/start?how=fail")
    assert (status, body["status"], get(f"/status/{body['id']}")[0]) == (500, "failed", 200)


def test_errors_become_statuses(app, id):
    _, get = app
    urls = [
        "/status/absent",
        *[f"/start?how=slow&id={id}"] * 2,
        "/start?how=large",
        f"/poke/change/{id}",
        f"/poke/glance/{id}",
        "/status/" + "x" * 2000,
    ]
    assert [get(url)[0] for url in urls] == [404, 202, 409, 413, 422, 504, 404]


def test_a_refusal_gives_its_reason_and_no_other_failure_does(app, id):
    _, get = app
    status, body, _ = get("/start?how=refuse")
    assert (status, body["status"], body["detail"]) == (422, "failed", "No rooms <left>.")
    assert get(f"/status/{body['id']}")[:2] == (200, body)
    for action in ("wait", "call"):
        assert get(f"/poke/{action}/{body['id']}")[:2] == (422, {"detail": "No rooms <left>."})
    get(f"/start?how=slow&id={id}")
    assert get(f"/poke/move/{id}")[:2] == (422, {"detail": "The trip has begun."})
    assert get(f"/poke/change/{id}")[:2] == (422, {"detail": "The change was rejected."})


def test_an_outage_is_503_with_retry_after(create):
    status, body, headers = create(address=f"127.0.0.1:{free_port()}")[1]("/start?how=quick")
    assert (status, headers["Retry-After"]) == (503, "5")
    assert "127.0.0.1" not in body["detail"]


def test_a_repeated_key_gets_the_first_run_and_users_never_collide(app, id):
    _, get = app
    first, again = (get("/start?how=quick&user=a", f"b{id}")[:2] for _ in range(2))
    assert first == again
    assert first[0] == 200
    others = [
        get(f"/start?how=quick&user={user}", key)[1]
        for user, key in (("ab", id), ("b", f"b{id}"), ("a", id))
    ]
    assert len({first[1]["result"], *(other["result"] for other in others)}) == 4
    assert [get("/start?how=quick", id)[0], get("/start?how=quick&user=a", "k" * 256)[0]] == [
        400,
        400,
    ]


def test_an_activity_is_started_as_a_job(app, id):
    _, get = app
    first, again = (get("/start?how=job&user=a", id)[:2] for _ in range(2))
    assert first == again == get(f"/status/{first[1]['id']}")[:2]
    assert first[1]["id"].startswith("book_at_once-")
    assert get("/start?how=job")[1]["result"] != first[1]["result"]


def test_fastapi_shows_them_in_its_schema():
    _, http = with_fastapi({}, None)
    paths = http.get("/openapi.json").json()["paths"]
    assert set(paths["/start"]["get"]["responses"]) == {"200", "202", "409", "413", "500", "503"}
    assert paths["/start"]["get"]["parameters"][0]["name"] == "Idempotency-Key"
    assert "WorkflowStatus_str_" in str(paths["/status/{workflow_id}"]["get"]["responses"]["200"])


@pytest.mark.parametrize("how", ["quick", "job"])
def test_a_key_that_comes_again_with_another_request_is_refused(app, id, how):
    _, get = app
    url = f"/start?how={how}&user=1"
    other = get("/start?how=fail&user=1", id) if how == "quick" else None
    statuses = [get(f"{url}&tenant={tenant}", id)[0] for tenant in ("a", "a", "b")]
    assert statuses == ([422] * 3 if other else [200, 200, 422])


@dataclass
class Deposit:
    amount: int


@dataclass
class Withdrawal:
    amount: int


def test_a_fingerprint_tells_classes_apart_but_not_the_orders_of_a_set(make_temporal):
    app = make_temporal()._application
    values = (Deposit(5), Withdrawal(5), {"tags": {0, 8}}, {"tags": {8, 0}})
    deposit, withdrawal, tags, same = (fingerprint_of(app, [each], {}) for each in values)
    assert (deposit != withdrawal, tags == same) == (True, True)


def test_a_reply_is_json_whatever_its_numbers():
    body = ext.Reply.json(200, {"result": [float("nan"), -float("inf"), "NaN"]}).body
    assert body == b'{"result":[null,null,"NaN"]}'
