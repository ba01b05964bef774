"""A deploy while batched jobs wait, in the outbox or in a batch on the server."""

import importlib

import pytest
from sqlalchemy import create_engine

from scripts.processes import wait_until
from tenuto._features.outbox.quick_send import finish_sending
from tenuto.sqlalchemy import metadata
from tests.helpers import answer, command

CODE = """
    import tenuto

    ran = []

    @tenuto.activity(start_to_close_timeout=20, aliases={aliases!r})
    def {name}({parameters}) -> None:
        ran.append((to, subject))
"""


@pytest.fixture
def engine(tmp_path):
    metadata.create_all(made := create_engine(f"sqlite:///{tmp_path}/app.db"))
    yield made
    finish_sending()
    made.dispose()


@pytest.fixture
def deploy(make_temporal, package, engine, id):
    def make(name, parameters, *aliases):
        code = package({"code.py": CODE.format(name=name, parameters=parameters, aliases=aliases)})
        app = make_temporal(modules=code, task_queue=id, database=engine)
        return app, importlib.import_module(f"{code}.code")

    return make


def test_they_outlast_a_new_name_and_other_parameters(deploy, engine):
    old, code = deploy("mail", "to: str, subject: str")
    for to in ("Ada", "Bo", "Cy"):
        old.client.enqueue(code.mail.batched(size=2, wait="10m"), to, "Hello")
    wait_until(lambda: answer(old, "list", "--type", "mail"))
    wait_until(lambda: answer(old, "outbox", "status")["waiting"] == 1)

    new, code = deploy("send", "subject: str, to: str, copies: int = 1", "mail")
    with new.worker():
        wait_until(lambda: len(code.ran) == 2)
        with engine.begin() as connection:
            connection.exec_driver_sql("UPDATE tenuto_outbox SET due_ms = 0")
        wait_until(lambda: len(code.ran) == 3)
    assert code.ran == [("Ada", "Hello"), ("Bo", "Hello"), ("Cy", "Hello")]


def test_without_an_alias_they_wait_for_a_deploy_that_has_it(deploy):
    old, code = deploy("mail", "to: str, subject: str")
    for to in ("Ada", "Bo"):
        old.client.enqueue(code.mail.batched(size=2, wait="10m"), to, "Hello")
    [batch] = wait_until(lambda: answer(old, "list", "--type", "mail"))

    broken, _ = deploy("send", "to: str, subject: str")
    with broken.worker():
        wait_until(
            lambda: "aliases=('mail',)" in command(broken, "describe", batch["id"]),
            lambda: command(broken, "describe", batch["id"]),
        )
    mended, code = deploy("send", "to: str, subject: str", "mail")
    with mended.worker():
        wait_until(lambda: len(code.ran) == 2)
    assert code.ran == [("Ada", "Hello"), ("Bo", "Hello")]
