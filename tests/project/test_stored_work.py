"""What the latest release has left waiting, or half done, when this code takes over."""

import pytest

from scripts.processes import wait_until

APP = """
    import os, pathlib, sys, sqlalchemy, tenuto, tenuto.sqlalchemy
    from decimal import Decimal
    from temporalio import workflow
    from temporalio.exceptions import ApplicationError
    import helpers

    engine = sqlalchemy.create_engine("sqlite:///app.db", connect_args={"timeout": 30})
    temporal = tenuto.Temporal(
        modules="main", database=engine, payload_storage="./stored",
        encryption_keys={"one": "A" * 43 + "="},
    )

    def note(*words):
        with open("notes", "a") as file:
            print(*words, file=file)

    @tenuto.activity(start_to_close_timeout=10)
    def transfer(source: int, amount: Decimal = Decimal(1), note: str = "") -> str:
        return f"{source} {amount} {len(note)}"

    @tenuto.activity(start_to_close_timeout=10, rate_limit="100/s")
    def limited(number: int) -> int:
        return number

    @tenuto.activity(start_to_close_timeout=10, max_attempts=1)
    def item(kind: str, number: int) -> int:
        note(kind, number, tenuto.idempotency_key())
        if number == 2 and os.environ.get("IS_OLD"):
            raise ApplicationError("not yet")
        return number

    @workflow.defn
    class Open:
        is_told = False

        @workflow.run
        async def run(self) -> list[int]:
            helpers.new_id()
            tenuto.publish("early")
            async with tenuto.Semaphore("one", 1):
                numbers = await limited.map([1, 2])
                await item.execute("open", 0)
                await workflow.wait_condition(lambda: self.is_told)
            tenuto.publish("late")
            return numbers + await item.map(["open"] * 2, [0, 1], batch_size=2)

        @workflow.signal
        def tell(self) -> None:
            self.is_told = True
"""
HELPERS = "import uuid\ndef new_id(): return uuid.uuid4()"
BEGIN = """
    from main import *
    tenuto.sqlalchemy.metadata.create_all(engine)
    id = sys.argv[1]
    temporal.client.start_workflow(Open.run, id=id)
    for size in (1, 2):
        job = item.with_options(id=f"{id}-many-{size}")
        job.enqueue_many([f"many-{size}"] * 4, range(4), batch_size=size, concurrency=1)
"""
LEAVE = """
    from main import *
    from sqlalchemy.orm import Session
    from tenuto._outbox import recording
    recording.send_soon = lambda *_: None  # As if it died after the commit.
    id = sys.argv[1]
    transfer.with_options(id=f"{id}-direct").enqueue(1, note="x" * 300_000)
    transfer.with_options(id=f"{id}-debounced", debounce=0.1).enqueue(2, Decimal("2.50"))
    temporal.client.set_schedule(id, item, "scheduled", 0, cron="@yearly")
    with Session(engine) as session, session.begin():
        outbox = temporal.outbox(session)
        outbox.enqueue(transfer.with_options(id=f"{id}-outbox"), 3)
        outbox.get_workflow_handle(id).signal("tell", dedupe_key="a", wait_for_start=60)
"""
FINISH = """
    from main import *
    id, client = sys.argv[1], temporal.client
    client.get_schedule_handle(id).trigger()
    for name in ("-direct", "-debounced", "-outbox", "-many-1", "-many-2", ""):
        print(client.get_workflow_handle(id + name).result(timeout=60))
    print([each.value for each in client.get_workflow_handle(id).events()])
"""
TENUTO = ("tenuto", "--app", "main:temporal")


@pytest.mark.once
def test_all_of_it_runs_to_its_end(project, latest_release, id):
    files = {"main": APP, "helpers": HELPERS, "begin": BEGIN, "leave": LEAVE, "finish": FINISH}
    project.write({f"{name}.py": text for name, text in files.items()} | {"notes": ""})
    old = {"PYTHONPATH": latest_release, "IS_OLD": "yes"}

    def notes(kind):
        lines = map(str.split, (project.root / "notes").read_text().splitlines())
        return [(int(number), key) for name, number, key in lines if name == kind]

    project.run("python", "begin.py", id, **old)
    worker = project.start(*TENUTO, "worker", **old)
    many = [project.client.get_workflow_handle(f"{id}-many-{size}") for size in (1, 2)]
    wait_until(lambda: notes("open") and all(each.describe().close_time for each in many))
    worker.stop()
    project.run("python", "leave.py", id, **old)

    project.start(*TENUTO, "worker")
    for each in many:
        project.run(*TENUTO, "retry", each.id)
    assert project.run("python", "finish.py", id).splitlines() == [
        *("1 1 300000", "2 2.50 0", "3 1 0", "[0, 1, 2, 3]", "[0, 1, 2, 3]", "[1, 2, 0, 1]"),
        "['early', 'late']",
    ]
    for ran in map(notes, ("many-1", "many-2")):
        assert ([number for number, _ in ran], ran[2]) == ([0, 1, 2, 2, 3], ran[3])
    wait_until(lambda: notes("scheduled"))
    project.client.get_schedule_handle(id).delete()
