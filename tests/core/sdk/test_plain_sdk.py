"""Code written for the plain SDK runs unchanged. Nothing in the definitions here is Tenuto's."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from temporalio import activity, worker, workflow
from temporalio.common import RawValue
from temporalio.converter import DataConverter
from temporalio.plugin import SimplePlugin

from tenuto._inspection.replayer import replaying

TIMEOUT = {"start_to_close_timeout": timedelta(seconds=10)}


@dataclass
class Note:
    text: str
    attachment: bytes


class Counter:
    def __init__(self):
        self.count = 0

    @activity.defn
    async def increment(self) -> int:
        self.count += 1
        return self.count

    @activity.defn
    def read(self) -> int:
        return self.count

    @staticmethod
    @activity.defn
    def zero() -> int:
        return 0


class Mailer:
    def __init__(self, sender):
        self.sender = sender

    @activity.defn
    def send(self, note: Note) -> Note:
        return Note(f"{self.sender}: {note.text}", note.attachment)


mailer = Mailer("shop")


@activity.defn(name="shout")
class Shout:
    async def __call__(self, text: str) -> str:
        return text.upper()


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args) + 1

    return wrapper


@activity.defn
@decorated
def wrapped(number: int) -> int:
    return number


@activity.defn(dynamic=True)
def anything(args: Sequence[RawValue]) -> str:
    value = activity.payload_converter().from_payload(args[0].payload)
    return f"{activity.info().activity_type}({value})"


@workflow.defn
class Everything:
    @workflow.run
    async def run(self) -> list:
        return [
            await workflow.execute_activity_method(Counter.increment, **TIMEOUT),
            await workflow.execute_local_activity_method(Counter.read, **TIMEOUT),
            await workflow.execute_activity(Counter.zero, **TIMEOUT),
            (
                await workflow.execute_activity_method(Mailer.send, Note("hi", b"\xff"), **TIMEOUT)
            ).text,
            await workflow.execute_activity_class(Shout, "hi", **TIMEOUT),
            await workflow.execute_activity(wrapped, 1, **TIMEOUT),
            await workflow.execute_activity("unheard-of", 7, **TIMEOUT),
        ]


@workflow.defn(dynamic=True)
class AnyWorkflow:
    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> str:
        return workflow.info().workflow_type


@workflow.defn(sandboxed=False)
class Handlers:
    def __init__(self):
        self.heard = []

    @workflow.run
    async def run(self) -> list[str]:
        workflow.set_query_handler("late", lambda: "set at run time")
        await workflow.wait_condition(lambda: bool(self.heard))
        return self.heard

    @workflow.signal(dynamic=True)
    def any_signal(self, name: str, args: Sequence[RawValue]) -> None:
        self.heard.append(name)


@workflow.defn
class Post:
    @workflow.run
    async def run(self, note: Note, unused: int) -> Note:
        return await workflow.execute_activity_method(Mailer.send, note, **TIMEOUT)


def test_every_form_of_activity(temporal, id):
    assert temporal.client.execute_workflow(Everything.run, id=id) == [
        1,
        1,
        0,
        "shop: hi",
        "HI",
        2,
        "unheard-of(7)",
    ]


def test_a_dynamic_workflow_takes_unknown_names(temporal, id):
    assert temporal.client.execute_workflow("Whatever", 1, id=id) == "Whatever"


def test_dynamic_handlers_are_not_taken_for_misspellings(temporal, id):
    handle = temporal.client.start_workflow(Handlers.run, id=id)
    assert handle.query("late") == "set at run time"
    handle.signal("surprise")
    assert handle.result() == ["surprise"]


async def test_a_history_from_the_default_converter_loads_and_replays(make_temporal, id):
    old = make_temporal(data_converter=DataConverter.default)
    async with old.worker():
        note = await old.aclient.execute_workflow(Post.run, Note("hi", b"ab\xff"), 1, id=id)
    new = make_temporal()
    handle = new.aclient.get_workflow_handle_for(Post.run, id)
    assert await handle.result() == note == Note("shop: hi", b"ab\xff")
    async with replaying(new._application) as replay:
        assert await replay(await handle.fetch_history()) is None


def test_plugins_interceptors_and_options_reach_the_sdk(make_temporal, id):
    seen = []

    class Spy(worker.Interceptor):
        def intercept_activity(self, next):
            class Inbound(worker.ActivityInboundInterceptor):
                async def execute_activity(self, input):
                    result = await self.next.execute_activity(input)
                    seen.append((input.fn.__qualname__, input.args[0], result.text))
                    return result

            return Inbound(next)

    app = make_temporal(
        interceptors=[Spy()],
        plugins=[SimplePlugin("spy", interceptors=[Spy()])],
        client_options={"identity": "web-1"},
        worker_options={"identity": "worker-1"},
    )
    with app.worker():
        handle = app.client.start_workflow(Post.run, Note("hi", b""), 1, id=id)
        handle.result()
    assert seen == [("Mailer.send", Note("hi", b""), "shop: hi")] * 2
    history = handle.fetch_history().to_json()
    assert "web-1" in history
    assert "worker-1" in history
