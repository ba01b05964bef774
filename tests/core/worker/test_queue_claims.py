"""Two apps in one namespace, of which neither names its task queue."""

import pytest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest

import tenuto
from scripts.processes import wait_until
from tests.helpers import command

SOURCE = """
    import tenuto

    @tenuto.activity(start_to_close_timeout=5)
    def %s() -> None: ...

    tenuto.schedule("nightly", %s, cron="@daily")
"""


@pytest.fixture
def make_app(make_temporal, package, id):
    client = make_temporal().client
    request = RegisterNamespaceRequest(namespace=id)
    request.workflow_execution_retention_period.FromSeconds(86_400)
    client.run(client.sdk.workflow_service.register_namespace(request))

    def make(name="send", **settings):
        modules = settings.pop("modules", None) or package({"jobs.py": SOURCE % (name, name)})
        return make_temporal(namespace=id, modules=modules, **{"task_queue": None} | settings)

    return make


def test_the_second_is_refused_until_it_names_a_queue(make_app):
    first, second = make_app(), make_app()
    with first.worker():
        wait_until(lambda: "task_queue" in said_by(second, "check", "--connect"))
        assert "Another app" in command(second, "schedules", "apply", status=1)
        with pytest.raises(tenuto.ConfigurationError, match="Another app.*task_queue"):
            second.worker().__enter__()
        command(first, "check", "--connect")
    command(make_app(task_queue="other"), "check", "--connect")
    command(make_app(task_queue="default"), "check", "--connect")


def said_by(app, *words):
    try:
        return command(app, *words)
    except AssertionError:
        return command(app, *words, status=1)


def test_a_schedule_alone_holds_the_queue(make_app):
    first, second = make_app(), make_app("other")
    command(first, "schedules", "apply")
    wait_until(lambda: "Another app" in said_by(second, "schedules", "plan"))
    assert command(first, "schedules", "apply") == "No changes.\n"


@pytest.mark.parametrize(
    ("folder", "names", "status"),
    [("shop-1", "c", 0), ("shop-2", "ac", 0), ("elsewhere", "abc", 0), ("blog", "ac", 1)],
)
def test_an_app_that_changes_or_moves_is_the_same_app(make_app, project, id, folder, names, status):
    def write(folder, names):
        jobs = "".join(
            f"@tenuto.activity(start_to_close_timeout=5)\ndef {n}(): ...\n" for n in names
        )
        text = f"import tenuto\ntemporal = tenuto.Temporal(modules=__name__)\n{jobs}"
        project.write({f"{folder}/main.py": text})
        project.env |= {"PYTHONPATH": str(project.root / folder), "PYTHONDONTWRITEBYTECODE": "1"}

    project.env |= {"TEMPORAL_NAMESPACE": id, "TEMPORAL_TASK_QUEUE": ""}
    write("shop-1", "ab")
    project.start("tenuto", "--app", "main:temporal", "worker").wait_for("ready")
    write(folder, names)
    said = project.run("tenuto", "--app", "main:temporal", "check", "--connect", status=status)
    assert ("E016" in said) == bool(status)
