"""`events_response` under real servers, read by a real browser."""

import uuid

import httpx2
import pytest

import tenuto
import tenuto.ext
from scripts.processes import free_port, wait_until
from tests.helpers import beside_the_browser
from tests.project.test_docs import ROOT, add_file, blocks

FLOWS = """
    import tenuto
    from temporalio import workflow

    @workflow.defn
    class Echo:
        def __init__(self):
            self.count = 0

        @workflow.run
        async def run(self, count: int) -> str:
            await workflow.wait_condition(lambda: self.count == count)
            return "bye"

        @workflow.signal
        def say(self, text: str) -> None:
            self.count += 1
            tenuto.publish(text)
            tenuto.set_progress(self.count, message=text)
"""
COUNTING = """
    import time
    from tenuto import ext

    next_chunk, at_work = ext.EventStream._next_chunk, {}

    async def noting(stream):
        at_work[id(stream)] = float("inf")
        try:
            return await next_chunk(stream)
        finally:
            at_work[id(stream)] = time.monotonic() + 1

    ext.EventStream._next_chunk = noting

    def readers():
        return str(sum(until > time.monotonic() for until in [*at_work.values()]))
"""
DJANGO = """
    from django.conf import settings
    settings.configure(
        ROOT_URLCONF="web", ALLOWED_HOSTS=["*"], INSTALLED_APPS=["tenuto_django"],
        MIDDLEWARE=["django.middleware.gzip.GZipMiddleware"],
    )
    from django.core.asgi import get_asgi_application
    from django.core.wsgi import get_wsgi_application
    app, asgi = get_wsgi_application(), get_asgi_application()

    from django.http import HttpResponse
    from django.urls import path
    from counting import readers
    from tenuto_django.http import aevents_response, events_response

    urlpatterns = [
        path("", lambda request: HttpResponse(readers())),
        path("events/<workflow_id>", events_response),
        path("async/<workflow_id>", aevents_response),
    ]
"""
FLASK = """
    from flask import Flask
    from counting import readers
    from tenuto_flask import Temporal, http

    app = Flask(__name__)
    Temporal(app)
    app.get("/")(readers)
    app.get("/events/<workflow_id>")(http.events_response)
"""
FASTAPI = """
    from fastapi import FastAPI
    from fastapi.middleware.gzip import GZipMiddleware
    from fastapi.responses import HTMLResponse
    from counting import readers
    from tenuto_fastapi import Temporal, http

    asgi = FastAPI()
    asgi.add_middleware(GZipMiddleware)
    Temporal(asgi)
    asgi.get("/", response_class=HTMLResponse)(readers)
    asgi.get("/events/{workflow_id}")(http.events_response)
"""
GUNICORN = "gunicorn web:app --threads 4 --no-control-socket --bind 127.0.0.1:{}"
UVICORN = "uvicorn web:asgi --port {}"
LISTEN = """url => {
    window.heard = [];
    window.source = new EventSource(url);
    for (const kind of ["message", "progress", "status"])
        source.addEventListener(kind, event => heard.push([kind, JSON.parse(event.data)]));
}"""
TRICKY = "one\n\nevent: status\r\ndata: \u2028<b>é"


def heard(page, kind):
    return [data for each, data in page.evaluate("heard") if each == kind]


@pytest.mark.once
@pytest.mark.parametrize(
    ("source", "command", "route"),
    [
        (DJANGO, GUNICORN, "events"),
        (DJANGO, UVICORN, "async"),
        (FLASK, GUNICORN + " --worker-class gevent", "events"),
        (FASTAPI, UVICORN, "events"),
    ],
    ids=["django-gunicorn", "django-uvicorn", "flask-gevent", "fastapi"],
)
def test_a_browser_hears_all_once_though_the_server_is_killed(
    project, page, id, source, command, route
):
    main = "import tenuto\ntemporal = tenuto.Temporal(modules='flows')"
    project.write({"flows.py": FLOWS, "web.py": source, "counting.py": COUNTING, "main.py": main})
    port = free_port()
    url, words = f"http://127.0.0.1:{port}", command.format(port).split()
    project.start("tenuto", "--app", "main:temporal", "worker")
    server = project.start(*words).wait_for_port(port)
    handle = beside_the_browser(
        project.client.start_workflow, "Echo", 3, id=id, task_queue=project.queue
    )

    with httpx2.Client(base_url=url, trust_env=False, timeout=30) as http:
        assert http.get(f"/{route}/absent").status_code == 404
        assert http.get(f"/{route}/{id}", headers={"Last-Event-ID": "x"}).status_code == 400
        with http.stream("GET", f"/{route}/{id}") as response:
            assert ": keep-alive" in response.iter_lines()
        wait_until(lambda: http.get("/").text == "0", "the stream to end")

    page.goto(url)
    page.evaluate(LISTEN, f"/{route}/{id}")
    beside_the_browser(handle.signal, "say", TRICKY)
    wait_until(lambda: heard(page, "progress") == [{"done": 1, "total": None, "message": TRICKY}])
    server.kill()
    beside_the_browser(handle.signal, "say", "two")
    project.start(*words)
    wait_until(lambda: len(heard(page, "message")) == 2)
    beside_the_browser(handle.signal, "say", "three")
    wait_until(lambda: page.evaluate("source.readyState === EventSource.CLOSED"))
    assert heard(page, "message") == [TRICKY, "two", "three"]
    assert heard(page, "status") == [{"id": id, "status": "completed", "result": "bye"}]


def test_an_outage_ends_the_stream_so_that_the_browser_comes_back(caplog):
    replies = tenuto.ext.Replies(tenuto.Temporal(address=f"127.0.0.1:{free_port()}"))
    assert list(replies.events("any", None)) == [b"retry: 1000\n\n"]
    assert "Ending the events of 'any'" in caplog.text


@pytest.mark.once
def test_the_manuals_agent_streams_its_tokens_to_a_browser(project, page):
    for kind, text in blocks(ROOT / "docs/live.md"):
        if kind == "python":
            add_file(project, text)
    port, number = free_port(), uuid.uuid4().int
    worker = project.start("flask", "--app", "school", "temporal", "worker").wait_for("is ready")
    project.start(*GUNICORN.replace("web:", "school:").format(port).split()).wait_for_port(port)
    page.goto(f"http://127.0.0.1:{port}/absent")
    page.evaluate("url => fetch(url, {method: 'POST'})", f"/lessons/{number}")
    page.evaluate(LISTEN, f"/lessons/{number}/events")
    [status] = wait_until(lambda: heard(page, "status"), lambda: worker.output)
    assert heard(page, "message") == ["Light ", "is ", "scattered."]
    assert status["result"] == "Light is scattered."
