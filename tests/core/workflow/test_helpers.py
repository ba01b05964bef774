"""What a workflow calls in other modules may not read the clock or make random values."""

import cProfile
import sys

import pytest

from tests.helpers import logged, replay

HELPERS = """
    import dataclasses, datetime, logging, os, random, secrets, time, uuid
    from random import random as chance
    from django.utils import timezone
    from pydantic import BaseModel, Field
    from temporalio import workflow

    @dataclasses.dataclass
    class Row:
        made: datetime.datetime = dataclasses.field(default_factory=datetime.datetime.now)

    class Model(BaseModel):
        made: datetime.datetime = Field(default_factory=datetime.datetime.now)

    class Outer(BaseModel):
        inner: Model

    class Keyed(BaseModel):
        id: uuid.UUID = Field(default_factory=uuid.uuid4)

    def unrestricted():
        with workflow.unsafe.sandbox_unrestricted():
            return time.time()

    def unrestricted_choice():
        with workflow.unsafe.sandbox_unrestricted():
            return secrets.choice("ab")

    def swallowing():
        try:
            return uuid.uuid4()
        except Exception:
            return None

    async def alone():
        return time.time()

    def helper():
        return %s
"""
FLOW = """
    import asyncio, inspect
    from temporalio import workflow
    from PKG import helpers

    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self) -> str:
            made = helpers.helper()
            if inspect.isawaitable(made):
                await asyncio.create_task(made)
            await workflow.sleep(0.01)
            return "done"
"""


@pytest.fixture
def calling(make_temporal, package, id):
    def make(expression):
        files = {"helpers.py": HELPERS % expression, "flows.py": FLOW}
        return make_temporal(modules=package(files), task_queue=id)

    return make


@pytest.mark.parametrize(
    ("expression", "instead"),
    [
        *((each, "workflow.now()") for each in ("datetime.datetime.now()", "timezone.now()")),
        *((each, "workflow.now()") for each in ("datetime.date.today()", "Row()", "Model()")),
        *((each, "workflow.time()") for each in ("time.time()", "time.monotonic()", "alone()")),
        *((each, "workflow.uuid4()") for each in ("uuid.uuid4()", "uuid.uuid1()", "Keyed()")),
        *((each, "workflow.random()") for each in ("chance()", "random.choice('ab')")),
        *((each, "workflow.random()") for each in ("random.Random()", "secrets.token_hex()")),
        *((each, "workflow.now()") for each in ("time.strftime('%H')", "time.gmtime()")),
        *((each, "workflow.now()") for each in ("Model.model_validate({})", "Outer(inner={})")),
        ("swallowing()", "workflow.uuid4()"),
        ("time.sleep(0)", "workflow.sleep()"),
    ],
)
def test_it_is_refused_with_no_setting(calling, id, caplog, expression, instead):
    app = calling(expression)
    with app.worker():
        handle = app.client.start_workflow("Flow", id=id)
        said = str(logged(caplog, id).exc_info[1])
        handle.terminate()
    assert instead in said
    assert "helpers.py, line " in said


def test_also_after_another_generator_has_been_used(calling, id, caplog):
    app = calling("unrestricted_choice(), random.choice('ab')")
    with app.worker():
        handle = app.client.start_workflow("Flow", id=id)
        assert "workflow.random()" in str(logged(caplog, id).exc_info[1])
        handle.terminate()


def test_logging_and_seeded_generators_are_allowed(calling, id):
    allowed = (
        "logging.getLogger('app').warning('hello'), random.Random(7).choice('ab'), "
        "workflow.random().random(), workflow.uuid4(), workflow.now(), unrestricted(), "
        "uuid.uuid5(uuid.NAMESPACE_URL, 'a'), Model(made=workflow.now()), "
        "datetime.datetime.fromtimestamp(0), time.strftime('%H', time.gmtime(0))"
    )
    app = calling(allowed)
    with app.worker():
        assert app.client.execute_workflow("Flow", id=id) == "done"


def test_a_history_whose_helper_was_once_accepted_replays(calling, id):
    app = calling("None")
    with app.worker():
        app.client.execute_workflow("Flow", id=id)
    replay(calling("uuid.uuid4()"), id)


def test_a_profiler_goes_on_working(calling, id):
    app = calling("None")
    with app.worker(), cProfile.Profile() as profile:
        app.client.execute_workflow("Flow", id=id)
    assert (bool(profile.getstats()), sys.getprofile()) == (True, None)
