"""A local activity runs before its call is in the history, and its task may fail after that."""

import threading

import pytest
from temporalio import activity
from temporalio.api.enums.v1 import EventType

import tenuto
from scripts.processes import wait_until
from tests.helpers import logged, released_key
from tests.site.stores import EACH_DATABASE

FAIL_ONCE = """
    async def fail_once():
        if await hook.execute_local("fail?"):
            raise RuntimeError("The task fails, and takes its local results with it.")
"""
SIDE_BY_SIDE = """
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self, entries: list[str]) -> list[str]:
            if await hook.execute_local("is rerun?"):
                entries = entries[::-1]
            results = dict(await asyncio.gather(*map(self.branch, enumerate(entries))))
            return [results[entry] for entry in sorted(entries)]

        async def branch(self, numbered):
            place, entry = numbered
            if place:
                await workflow.wait_condition(lambda: hasattr(self, "first"))
            result = await post.execute_local(entry)
            await fail_once()
            self.first = True
            return entry, result
"""


class Rerun:
    """Fails the first task that asks."""

    def __init__(self):
        self.has_failed = False
        self.keys = []

    def __call__(self, what):
        if what == "is rerun?":
            return self.has_failed
        if what == "fail?":
            had_failed, self.has_failed = self.has_failed, True
            return not had_failed
        self.keys.append((what, tenuto.idempotency_key()))
        return what


def run(store, id, *args):
    with store.temporal.worker():
        handle = store.temporal.client.start_workflow("Flow", *args, id=id)
        result = handle.result(timeout=40)
    kinds = [event.event_type for event in handle.fetch_history().events]
    assert EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED in kinds
    return result


@pytest.mark.parametrize("kind", [*EACH_DATABASE, "async-postgres"])
def test_calls_in_another_order_write_once_and_get_their_own_results(with_ledger, id, kind):
    store = with_ledger(kind, FAIL_ONCE + SIDE_BY_SIDE, Rerun())
    assert run(store, id, ["a", "b"]) == ["a", "b"] == store.ledger()


def test_equal_calls_are_each_made_once(with_ledger, id):
    store = with_ledger("sync-sqlite", FAIL_ONCE + SIDE_BY_SIDE, Rerun())
    assert run(store, id, ["a", "a", "b"]) == ["a", "a", "b"] == store.ledger()


def test_the_idempotency_key_follows_the_call_too(with_ledger, id):
    rerun = Rerun()
    flow = SIDE_BY_SIDE.replace("post.execute_local", "hook.execute_local")
    run(with_ledger("sync-sqlite", FAIL_ONCE + flow, rerun), id, ["a", "b"])
    assert [what for what, _ in rerun.keys] == ["a", "b", "a"]
    first, other, again = (key for _, key in rerun.keys)
    assert first == again != other


def test_a_signal_that_comes_between_the_two_runs_of_a_task(with_ledger, id):
    flow = """
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self) -> list[str]:
            await asyncio.sleep(0)
            own = await post.execute_local("own")
            await hook.execute_local("let the signal come")
            await fail_once()
            await workflow.wait_condition(lambda: hasattr(self, "other"))
            return [own, self.other]

        @workflow.signal
        async def add(self, entry: str) -> None:
            self.other = await post.execute_local(entry)
    """
    rerun = Rerun()

    def hook(what):
        if what == "let the signal come" and not rerun.has_failed:
            store.temporal.client.get_workflow_handle(id).signal("add", "signalled")
        return rerun(what)

    store = with_ledger("django-postgres", FAIL_ONCE + flow, hook, is_async=False)
    assert run(store, id) == ["own", "signalled"] == store.ledger()


ONE_CALL = """
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self) -> None:
            await post{options}.execute_local("a", {detail})
            await fail_once()
"""
HANDLER = """
        @workflow.signal
        def unused(self) -> None: ...
"""
CHANGING = "await hook.execute_local('is rerun?')"


@pytest.mark.parametrize(
    ("detail", "options", "handler"),
    [
        ("workflow.now()", "", HANDLER),
        ("[workflow.time(), workflow.time_ns()]", "", HANDLER),
        ("{'due': str(workflow.now() + datetime.timedelta(days=30))}", "", HANDLER),
        (f"{{8, 0}} if {CHANGING} else set([0, 8])", "", HANDLER),
        (CHANGING, ".with_options(activity_id='payment')", HANDLER),
        ("int(workflow.time())", "", ""),
    ],
    ids=["now", "time", "from now", "set", "own id", "in line"],
)
def test_a_call_is_known_again_though_its_arguments_differ(
    with_ledger, id, detail, options, handler
):
    flow = ONE_CALL.format(detail=detail, options=options) + handler
    store = with_ledger("sync-sqlite", FAIL_ONCE + flow, Rerun())
    run(store, id)
    assert store.ledger() == ["a"]


def test_a_loop_over_a_local_result_that_differs_on_the_rerun(with_ledger, id):
    flow = """
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self) -> list[str]:
            results = []
            for entry in "ba" if await hook.execute_local("is rerun?") else "a":
                results.append(await post.execute_local(entry))
            await fail_once()
            return results
    """
    store = with_ledger("sync-sqlite", FAIL_ONCE + flow, Rerun())
    assert run(store, id) == ["b", "a"]
    assert store.ledger() == ["a", "b"]


def test_a_call_that_cant_be_known_again_is_warned_of(with_ledger, id, caplog):
    flow = ONE_CALL.format(detail=CHANGING, options="") + HANDLER
    run(with_ledger("sync-sqlite", FAIL_ONCE + flow, Rerun()), id)
    assert "give each an activity_id" in logged(caplog, "in its place", "WARNING").getMessage()


def test_an_id_of_digits_is_not_taken_for_the_number_of_another_call(with_ledger, id):
    flow = """
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self) -> list[str]:
            first = await post.with_options(activity_id="2").execute_local("a")
            results = [first, await post.execute_local("b")]
            await fail_once()
            return results
    """
    store = with_ledger("sync-sqlite", FAIL_ONCE + flow, Rerun())
    assert run(store, id) == ["a", "b"] == store.ledger()


def test_one_id_for_two_calls_writes_twice(with_ledger, id):
    flow = """
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self) -> list[str]:
            named = post.with_options(activity_id="1")
            results = [await named.execute_local(entry) for entry in "ab"]
            await fail_once()
            return results
    """
    store = with_ledger("sync-sqlite", FAIL_ONCE + flow, Rerun())
    assert run(store, id) == ["a", "b"] == store.ledger()


@pytest.mark.parametrize("handler", ["", HANDLER], ids=["in line", "with a handler"])
def test_a_long_back_off_keeps_the_key(with_ledger, id, handler):
    flow = """
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self) -> None:
            policy = RetryPolicy(datetime.timedelta(milliseconds=100))
            options = {"retry_policy": policy, "local_retry_threshold": 0.01}
            await hook.with_options(**options).execute_local("")
    """
    seen = []

    def hook(_):
        seen.append((activity.info().activity_id, tenuto.idempotency_key()))
        if len(seen) == 1:
            raise ConnectionError

    store = with_ledger("sync-sqlite", flow + handler, hook)
    with store.temporal.worker():
        store.temporal.client.execute_workflow("Flow", id=id)
    [(first_id, first_key), (second_id, second_key)] = seen
    assert first_id != second_id
    assert first_key == second_key


def test_the_keys_of_other_calls_are_those_of_version_1(with_ledger, id):
    flow = """
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self) -> None:
            await hook.execute_local("in line")
            await hook.execute("remote")
            await post.execute_local("in line, after another")
            await asyncio.gather(
                hook.execute("remote, side by side"),
                hook.with_options(activity_id="own").execute_local("with its own id"),
            )
    """
    matches, lock = [], threading.Lock()

    def hook(_):
        with lock:
            matches.append(tenuto.idempotency_key() == released_key(activity.info()))

    store = with_ledger("sync-sqlite", flow, hook)
    with store.temporal.worker():
        store.temporal.client.execute_workflow("Flow", id=id)
        store.temporal.client.start_activity("hook", "job", id=id)
        wait_until(lambda: len(matches) == 6)
    assert all(matches)
