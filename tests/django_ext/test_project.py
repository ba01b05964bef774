import io
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil
import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import User
from django.core import checks
from django.core.management import call_command
from django.test import AsyncClient, Client, modify_settings, override_settings

from scripts.processes import free_port
from scripts.servers import TemporalServer
from tenuto_django import temporal as of_the_project
from tests.site.store.workflows import Repeat

ENTRY = "tests.site.entry"


@pytest.mark.parametrize("path", ["/look", "/look-async"])
@pytest.mark.parametrize("interface", ["wsgi", "asgi"])
def test_an_activity_gets_the_requests_context_language_and_zone(worker, id, path, interface):
    user = User.objects.create(username=id)
    browser = Client() if interface == "wsgi" else AsyncClient()
    browser.force_login(user)
    get = browser.get if interface == "wsgi" else async_to_sync(browser.get)
    response = get(
        path, {"zone": "Asia/Tokyo"}, headers={"Accept-Language": "de", "X-Request-ID": "r-1"}
    )
    locale = {"language": "de", "time_zone": "Asia/Tokyo"}
    context = {"request_id": "r-1", "user_id": user.pk, "tenant": "acme", **locale}
    assert response.json()["seen"] == [{"context": context, "word": "Montag", **locale}] * 2

    seen = Client().get(path).json()["seen"]
    assert [(each["word"], each["time_zone"]) for each in seen] == [("Monday", "UTC")] * 2
    assert "user_id" not in seen[0]["context"]


def test_a_page_that_starts_nothing_does_not_vary_by_cookie(temporal):
    assert all("Cookie" not in Client().get(path).get("Vary", "") for path in ("/plain", "/count"))


def test_override_settings(temporal, server, id):
    client = temporal.client
    with override_settings(TEMPORAL={"ADDRESS": server.address, "TASK_QUEUE": "other"}):
        assert client.start_workflow(Repeat.run, "save", id=id).describe().task_queue == "other"
    assert client.start_workflow(Repeat.run, "save", id=f"{id}-2").describe().task_queue != "other"


def test_system_checks_need_no_server(configure):
    configure(ADDRESS=f"127.0.0.1:{free_port()}")
    assert checks.run_checks(tags=["tenuto"]) == []
    said = io.StringIO()
    call_command("temporal", "check", stdout=said)
    assert said.getvalue().startswith("No errors in")


def test_a_bad_setting_is_a_system_check_in_djangos_spelling(configure):
    configure(TASKQUEUE="x")
    [error] = checks.run_checks(tags=["tenuto"])
    assert (error.id, error.level) == ("tenuto.E001", checks.ERROR)
    assert (
        error.msg
        == """Unknown setting TEMPORAL["TASKQUEUE"]. Did you mean 'TEMPORAL["TASK_QUEUE"]'?"""
    )


def test_a_half_moved_tasks_package_leaves_celerys_modules_alone(configure, package):
    job = "import tenuto\n@tenuto.activity(start_to_close_timeout=1)\ndef moved() -> None: ..."
    files = {"__init__.py": "", "new.py": job, "old.py": "import a_celery_that_is_missing"}
    app = package({f"tasks/{name}": source for name, source in files.items()})
    with modify_settings(INSTALLED_APPS={"append": app}):
        configure()
        assert "moved" in of_the_project._application.registry.declared


def test_another_app_taking_the_name_runworker(temporal, package):
    other = package({"management/__init__.py": "", "management/commands/runworker.py": ""})
    with modify_settings(INSTALLED_APPS={"prepend": other}):
        [warning] = checks.run_checks(tags=["tenuto"])
    assert warning.id == "tenuto.W101"
    assert f"`manage.py runworker` runs that of {other}" in warning.msg


def test_an_apps_broken_activities_are_a_traceback(temporal, package):
    broken = modify_settings(INSTALLED_APPS={"append": package({"activities.py": "import absent"})})
    with broken, pytest.raises(ModuleNotFoundError, match="absent"):
        temporal.worker().__enter__()


@pytest.mark.parametrize(
    "command", [("runworker",), ("temporal", "worker", "--settings", "tests.site.settings")]
)
def test_the_worker_commands(site, temporal, id, command):
    worker = site.start("django-admin", *command).wait_for("Tenuto worker is ready")
    assert temporal.client.execute_workflow(Repeat.run, "save", 2, id=id)
    assert worker.stop() == 0
    assert "The queues are: " in site.run("django-admin", *command, "mail", status=1)


def serve(site, kind, **env):
    port = free_port()
    command = [
        "gunicorn",
        f"{ENTRY}:wsgi",
        f"--bind=127.0.0.1:{port}",
        "--workers=2",
        *kind.split(),
    ]
    if kind == "-k gevent --preload":  # Django itself needs the patch before it is imported.
        site.write({"gunicorn.conf.py": "from gevent import monkey; monkey.patch_all()"})
    if kind == "uvicorn":
        command = ["uvicorn", f"{ENTRY}:asgi", f"--port={port}", "--no-access-log"]
    process = site.start(
        *command, GUNICORN_CMD_ARGS="--no-control-socket", STORE_CONN_MAX_AGE="0", **env
    ).wait_for_port(port)
    return process, httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)


@pytest.mark.parametrize(
    ("kind", "requests"),
    [
        ("--preload --threads=4", 1000),
        ("--preload", 60),
        ("-k gevent", 200),
        ("-k gevent --preload", 200),
        ("uvicorn", 200),
    ],
)
def test_real_servers_keep_one_connection_a_process(site, server, kind, requests):
    process, http = serve(site, kind)
    with http, ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda _: http.get("/count"), range(requests)))
    assert {response.status_code for response in responses} == {200}, process.output
    inherited = set() if kind == "uvicorn" else set(psutil.Process(process.pid).net_connections())
    for pid in {response.json()["pid"] for response in responses}:
        own = set(psutil.Process(pid).net_connections()) - inherited
        assert len([each for each in own if each.raddr and each.raddr.port == server.port]) == 1
    assert process.stop() in (0, -15)
    assert "Traceback" not in process.output


def test_the_app_serves_while_temporal_is_down_at_boot(site):
    late = TemporalServer()
    _, http = serve(site, "--preload", TEMPORAL_ADDRESS=late.address)
    with http:
        assert (http.get("/plain").status_code, http.get("/count").status_code) == (200, 503)
        with late:
            assert http.get("/count").status_code == 200
