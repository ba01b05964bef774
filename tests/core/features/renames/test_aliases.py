import importlib

import pytest

from scripts.processes import wait_until
from tests.helpers import command, replay

CODE = """
    from temporalio import activity, workflow
    import tenuto

    @tenuto.activity(start_to_close_timeout=10, aliases=ALIASES)
    def NAME(number: int) -> list:
        return [number, activity.info().activity_type]

    @workflow.defn
    class Mailing:
        is_open = False

        @workflow.run
        async def run(self) -> list:
            sent = [await NAME.execute(1), await NAME.execute_local(2), *await NAME.map([3])]
            await workflow.wait_condition(lambda: self.is_open)
            return [*sent, await NAME.execute(4)]

        @workflow.signal
        def go_on(self) -> None:
            self.is_open = True
"""


@pytest.fixture
def deploy(make_temporal, package, id):
    def make(name, *aliases):
        code = package({"code.py": CODE.replace("NAME", name).replace("ALIASES", repr(aliases))})
        activity = getattr(importlib.import_module(f"{code}.code"), name)
        options = {"sticky_queue_schedule_to_start_timeout": 1}
        return make_temporal(modules=code, task_queue=id, worker_options=options), activity

    return make


def begin(app, id):
    with app.worker():
        handle = app.client.start_workflow("Mailing", id=id)
        wait_until(lambda: len(handle.fetch_history().events) >= 17)


def test_open_workflows_replay_whichever_name_they_used(deploy, id):
    begin(deploy("first")[0], f"{id}-first")
    begin(deploy("second")[0], f"{id}-second")
    begin(deploy("third")[0], f"{id}-third")
    app, _ = deploy("third", "second", "first")
    for name in ("first", "second", "third"):
        replay(app, f"{id}-{name}")
        with app.worker():
            (handle := app.client.get_workflow_handle(f"{id}-{name}")).signal("go_on")
            assert handle.result() == [[1, name], [2, name], [3, name], [4, "third"]]
        replay(app, f"{id}-{name}")


def test_waiting_jobs_run_and_keep_their_ids(deploy, id):
    old, mail = deploy("mail")
    plain = old.client.enqueue(mail.with_options(id=id), 1)
    old.client.enqueue(mail.with_options(id=f"{id}-2", debounce=0.1), 2)
    new, send = deploy("send", "mail")
    joined = new.client.enqueue(send.with_options(id=id), 3)
    debounced = new.client.enqueue(send.with_options(id=f"{id}-2", debounce=0.1), 4)
    with new.worker():
        assert plain.result() == joined.result() == [1, "mail"]
        assert debounced.result() == [4, "mail"]


def test_without_an_alias_the_message_names_the_fix(deploy, id):
    old, mail = deploy("mail")
    begin(old, f"{id}-open")
    old.client.enqueue(mail.with_options(id=id), 1)
    new, _ = deploy("send")
    with new.worker():
        new.client.get_workflow_handle(f"{id}-open").signal("go_on")
        for each in (id, f"{id}-open"):
            wait_until(lambda e=each: "aliases=('mail',)" in command(new, "describe", e), each, 20)
