"""One behaviour, in all three frameworks."""

import json

import pytest
from django.test import Client
from fastapi import FastAPI, Header
from fastapi.testclient import TestClient
from flask import Flask, request

import tenuto
import tenuto_django
import tenuto_fastapi
import tenuto_flask
from scripts.processes import free_port
from tenuto_django.http import codec_urls
from tenuto_fastapi.http import codec_router
from tenuto_flask.http import codec_blueprint

SETTINGS = {"encryption_keys": {"one": "A" * 43 + "="}, "ui_url": "https://ui.example/temporal/"}
CLEAR = {"payloads": [{"metadata": {"encoding": "anNvbi9wbGFpbg=="}, "data": "IjQyNDIi"}]}


@pytest.fixture
def temporal(configure):
    return tenuto_django.temporal


@pytest.fixture(params=["django", "fastapi", "flask"])
def send(request, configure):
    call = globals()[f"_{request.param}"](configure)

    def send(action, body="", method="POST", who="ok", kind="application/json"):
        text = body if isinstance(body, str) else json.dumps(body)
        response = call(
            method, f"/codec/{action}", text, {"Authorization": who, "Content-Type": kind}
        )
        return response.status_code, response.text and json.loads(response.text), response.headers

    return send


def _django(configure):
    configure(**SETTINGS)
    browser = Client(enforce_csrf_checks=True)
    return lambda method, path, body, headers: browser.generic(
        method, path, body, headers.pop("Content-Type"), headers=headers
    )


def _fastapi(configure):
    app = FastAPI()
    tenuto_fastapi.Temporal(app, **SETTINGS)
    app.include_router(
        codec_router(authorize=lambda authorization=Header(): authorization == "ok"),
        prefix="/codec",
    )
    return lambda method, path, body, headers: TestClient(app).request(
        method, path, content=body, headers=headers
    )


def _flask(configure):
    app = Flask(__name__)
    tenuto_flask.Temporal(app, **SETTINGS)
    app.register_blueprint(
        codec_blueprint(authorize=lambda: request.headers["Authorization"] == "ok"),
        url_prefix="/codec",
    )
    return lambda method, path, body, headers: app.test_client().open(
        path, method=method, data=body, headers=headers
    )


def test_it_encodes_and_decodes_for_the_uis_origin(send):
    _, sealed, _ = send("encode", CLEAR)
    assert "IjQyNDIi" not in str(sealed)
    status, opened, headers = send("decode", sealed)
    assert (status, opened) == (200, CLEAR)
    assert (headers["Access-Control-Allow-Origin"], headers["Cache-Control"]) == (
        "https://ui.example",
        "no-store",
    )
    status, _, headers = send("decode", method="OPTIONS", who="nobody")
    assert status == 204
    assert "X-Namespace" in headers["Access-Control-Allow-Headers"]


def test_what_it_refuses(send):
    _, sealed, _ = send("encode", CLEAR)
    assert [send(action, sealed, who="nobody")[0] for action in ("encode", "decode")] == [403, 403]
    assert send("decode", sealed, kind="text/plain")[0] == 415
    assert [send("decode", body)[0] for body in ("{", "[1]", '{"payloads": 1}')] == [400] * 3
    assert send("decode", " " * 9_000_000)[0] == 413
    sealed["payloads"][0]["metadata"]["encryption-key-id"] = "dHdv"
    status, answer, _ = send("decode", sealed)
    assert status == 422
    assert "'two'" in answer["detail"]


@pytest.mark.parametrize("mount", [codec_urls, codec_router, codec_blueprint])
def test_it_cant_be_mounted_without_a_check(mount):
    with pytest.raises(TypeError, match="authorize"):
        mount()
    with pytest.raises(tenuto.ConfigurationError, match="needs `authorize`"):
        mount(authorize=True)


def test_temporals_own_cli_reads_through_it(site, configure, temporal, server, id):
    keys = SETTINGS["encryption_keys"]
    configure(ENCRYPTION_KEYS=keys)
    temporal.client.start_workflow("Repeat", "a-secret-name", id=id)
    port = free_port()
    site.start(
        "uvicorn",
        "tests.site.entry:asgi",
        f"--port={port}",
        TEMPORAL_ENCRYPTION_KEYS=json.dumps(keys),
    ).wait_for_port(port)
    show = ("temporal", "workflow", "show", "--detailed", f"--workflow-id={id}")
    assert "a-secret-name" not in site.run(*show)
    assert "a-secret-name" in site.run(
        *show, f"--codec-endpoint=http://127.0.0.1:{port}/codec", "--codec-auth=ok"
    )


@pytest.mark.once
@pytest.mark.parametrize("how", ["a token from another site", "a cookie from the same site"])
def test_a_browser_on_the_uis_origin_gets_past_login_required(project, page, how):
    source = """
        import django, os
        from django.conf import settings
        settings.configure(
            SECRET_KEY="for-tests", ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"],
            INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "tenuto_django"],
            SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
            MIDDLEWARE=[
                "django.contrib.sessions.middleware.SessionMiddleware",
                "django.contrib.auth.middleware.AuthenticationMiddleware",
                "django.contrib.auth.middleware.LoginRequiredMiddleware",
            ],
            TEMPORAL={"UI_URL": os.environ["UI"]},
        )
        from django.core.wsgi import get_wsgi_application
        application = get_wsgi_application()
        from django.contrib.auth.decorators import login_not_required
        from django.http import HttpResponse
        from django.urls import path
        from tenuto_django.http import codec_urls

        def authorize(request):
            return "operator" in request.session or request.headers.get("Authorization") == "ok"

        @login_not_required
        def enter(request):
            request.session["operator"] = True
            return HttpResponse("ok")

        urlpatterns = [path("enter", enter), path("codec/", codec_urls(authorize=authorize))]
    """
    port, ui_port = free_port(), free_port()
    ui = f"http://{'localhost' if 'another' in how else '127.0.0.1'}:{ui_port}"
    project.write({"web.py": source})
    project.start("gunicorn", "web", "--threads=4", f"-b127.0.0.1:{port}", UI=ui).wait_for_port(
        port
    )
    project.start("python", "-m", "http.server", "-b127.0.0.1", ui_port).wait_for_port(ui_port)

    def status(**headers):
        page.goto(ui)
        request = {"method": "POST", "credentials": "include", "body": json.dumps(CLEAR)}
        request["headers"] = {"Content-Type": "application/json", **headers}
        call = "([url, request]) => fetch(url, request).then(response => response.status)"
        return page.evaluate(call, [f"http://127.0.0.1:{port}/codec/decode", request])

    assert status() == 403
    if "token" in how:
        assert status(Authorization="ok") == 200
    else:
        page.goto(f"http://127.0.0.1:{port}/enter")
        assert status() == 200
