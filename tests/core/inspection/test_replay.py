import json
from pathlib import Path

import pytest

from scripts.processes import wait_until
from tests.helpers import command
from tests.histories import app as released
from tests.histories import flow_app

APP = """
    import tenuto
    from temporalio import workflow
    temporal = tenuto.Temporal(modules="main")

    @tenuto.activity(start_to_close_timeout=10)
    def reserve(card: str) -> None: ...

    @tenuto.activity(start_to_close_timeout=10)
    def charge(card: str) -> None: ...

    @workflow.defn
    class Checkout:
        @workflow.run
        async def run(self, card: str) -> None:
            for step in %s:
                await step.execute(card)
            print("waiting" * (not workflow.unsafe.is_replaying()))
            await workflow.wait_condition(lambda: False)
"""
ORIGINAL, SWAPPED = "[reserve, charge]", "[charge, reserve]"
TENUTO = ("tenuto", "--app", "main:temporal")


@pytest.fixture
def app(project, id):
    """Three workflows that the original code left open, under encryption."""
    project.env["TEMPORAL_ENCRYPTION_KEYS"] = json.dumps({"one": "A" * 43 + "="})
    project.ids = [f"{id}-1", f"{id}-2", f"../{id}/3"]
    worker = project.write({"main.py": APP % ORIGINAL}).start(*TENUTO, "worker")
    for each in project.ids:
        project.client.start_workflow("Checkout", "4242", id=each, task_queue=project.queue)
    project.client.start_workflow("Foreign", id=f"{id}-foreign", task_queue="another-apps")
    worker.wait_for("waiting", times=3)
    wait_until(lambda: project.client.count_workflows(f"TaskQueue = '{project.queue}'").count == 3)
    assert worker.stop() == 0
    return project


def test_swapping_two_activities_fails_unless_it_is_patched(app):
    assert app.run(*TENUTO, "export", "saved") == "Saved 3 histories in saved\n"
    assert {each.stat().st_mode & 0o777 for each in (app.root / "saved").iterdir()} == {0o600}
    assert len(list((app.root / "saved").iterdir())) == 3
    assert app.run(*TENUTO, "replay").endswith("3 replayed, 0 failed\n")

    app.write({"main.py": APP % SWAPPED})
    for source in ((), ("saved",)):
        said = app.run(*TENUTO, "replay", *source, status=1)
        assert all(f"FAILED {each} (" in said for each in app.ids)
        assert (
            said.count("'reserve' does not match activity type of activity command 'charge'") == 3
        )
        assert "Traceback" not in said

    app.write({"main.py": APP % f"{SWAPPED} if workflow.patched('charge-first') else {ORIGINAL}"})
    assert app.run(*TENUTO, "replay", "saved").endswith("3 replayed, 0 failed\n")
    assert "key 'one'" in app.run(*TENUTO, "replay", "saved", status=1, TEMPORAL_ENCRYPTION_KEYS="")


def test_files_as_people_save_them_and_damaged_ones(app):
    shown = app.run("temporal", "workflow", "show", "--output=json", f"--workflow-id={app.ids[0]}")
    saved = app.root / "saved"
    saved.mkdir()
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):  # The last is PowerShell's redirect.
        (saved / f"{encoding}.json").write_text(shown, encoding, newline="\r\n")
    events = json.loads(shown)["events"]
    damaged = {
        "cut": shown[:500],
        "empty": "",
        "other": '{"name": 1}',
        "headless": json.dumps({"events": events[1:]}),
        "gap": json.dumps({"events": events[:2] + events[5:]}),
    }
    for name, text in damaged.items():
        (saved / f"{name}.json").write_text(text)
    said = app.run(*TENUTO, "replay", "saved", status=1)
    assert said.endswith("3 replayed, 5 failed\n")
    assert all(f"saved/{name}.json" in said for name in damaged)


def test_finding_no_history_is_not_a_pass(project):
    project.write({"main.py": APP % ORIGINAL, "saved/notes.txt": ""})
    for source in ((), ("saved",)):
        assert "No history was found" in project.run(*TENUTO, "replay", *source, status=1)
    assert "absent does not exist" in project.run(*TENUTO, "replay", "absent", status=1)


def test_the_histories_of_earlier_releases_replay():
    saved = Path(released.__file__).with_name("patterns")
    assert command(released.temporal, "replay", str(saved)).endswith("6 replayed, 0 failed\n")


def test_the_histories_of_jobs_maps_and_semaphores_replay():
    saved = Path(flow_app.__file__).with_name("flow")
    said = command(flow_app.temporal, "replay", str(saved))
    assert said.endswith(f"{len(list(saved.iterdir()))} replayed, 0 failed\n")


def test_they_replay_after_a_rate_limit_is_added(project):
    source = Path(flow_app.__file__)
    limited = source.read_text().replace("max_attempts=1", 'max_attempts=1, rate_limit="1/s"')
    said = project.write({"main.py": limited}).run(*TENUTO, "replay", str(source.with_name("flow")))
    assert said.endswith(" 0 failed\n")


def test_a_bug_is_named_under_encryption(project):
    broken = Path(released.__file__).read_text().replace("when.tzinfo", "when.zone")
    saved = Path(released.__file__).with_name("patterns") / "encrypted-context-and-zone.json"
    said = project.write({"main.py": broken}).run(*TENUTO, "replay", str(saved), status=1)
    assert "has no attribute 'zone'" in said
