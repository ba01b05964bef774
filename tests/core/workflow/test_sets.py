"""A set that a workflow receives has one order in every process."""

import pytest
from temporalio import workflow
from temporalio.client import WorkflowUpdateFailedError

from scripts.processes import wait_until
from tenuto._payloads.stable_sets import StableFrozenSet, StableSet
from tests.helpers import replay

APP = """
    import dataclasses, pathlib, tenuto
    from temporalio import workflow

    temporal = tenuto.Temporal(modules="main")

    @dataclasses.dataclass
    class Run:
        customers: frozenset[str]

    @tenuto.activity(start_to_close_timeout=10)
    def bill(customer: str) -> None:
        with open("billed", "a") as file:
            print(customer, file=file)

    @tenuto.activity(start_to_close_timeout=10)
    def find():
        return {f"found-{number}" for number in range(8)}

    @workflow.defn
    class Billing:
        goes_on = False

        @workflow.run
        async def run(self, given: set[str], run: Run) -> None:
            sets = given, run.customers - {"nobody"}, await find.execute()
            for number, customers in enumerate(zip(*sets)):
                for customer in customers:
                    await bill.execute(customer)
                await workflow.wait_condition(lambda: number != 3 or self.goes_on)

        @workflow.signal
        def go_on(self) -> None:
            self.goes_on = True
"""
WORKER = ("tenuto", "--app", "main:temporal", "worker")
GIVEN, HELD, FOUND = ([f"{kind}-{n}" for n in range(8)] for kind in ("given", "held", "found"))


def billed_over_a_restart(project, id, first, second):
    """Each worker's environment is given."""
    billed = project.write({"main.py": APP, "billed": ""}).root / "billed"
    worker = project.start(*WORKER, **first)
    handle = project.client.start_workflow(
        "Billing", GIVEN, {"customers": HELD}, id=id, task_queue=project.queue
    )
    wait_until(lambda: len(billed.read_text().split()) == 12)
    worker.stop()
    project.start(*WORKER, **second)
    handle.signal("go_on")
    handle.result(timeout=60)
    return sorted(billed.read_text().split())


def test_each_is_billed_once_over_a_restart(project, id):
    billed = billed_over_a_restart(project, id, {"PYTHONHASHSEED": "1"}, {"PYTHONHASHSEED": "2"})
    assert billed == [*FOUND, *GIVEN, *HELD]


def test_a_run_that_the_latest_release_began_goes_on(project, id, latest_release):
    same = {"PYTHONHASHSEED": "1"}
    billed = billed_over_a_restart(project, id, same | {"PYTHONPATH": latest_release}, same)
    assert billed == [*FOUND, *GIVEN, *HELD]


@workflow.defn
class Tags:
    @workflow.run
    async def run(self) -> list[str]:
        self.tags = []
        await workflow.wait_condition(lambda: bool(self.tags))
        return self.tags

    @workflow.query
    def listed(self, tags: set[str]) -> list[str]:
        return list(tags)

    @workflow.update
    def add(self, tags: set[str]) -> None:
        self.tags += tags

    @add.validator
    def some(self, tags: set[str]) -> None:
        if not tags:
            raise ValueError("no tags")


def test_in_queries_and_updates(temporal, id):
    handle = temporal.client.start_workflow(Tags.run, id=id)
    assert handle.query(Tags.listed, {*GIVEN}) == GIVEN
    with pytest.raises(WorkflowUpdateFailedError):
        handle.execute_update(Tags.add, set())
    handle.execute_update(Tags.add, {*GIVEN})
    assert handle.result() == handle.query(Tags.listed, {*GIVEN}) == GIVEN
    replay(temporal, id)


def test_what_is_made_of_one_keeps_the_order():
    own = StableSet("dcba")
    own.add("A")
    for made in (own, own.copy(), own | {"a"}, {"a"} | own, own.union("a"), own - {"z"}):
        assert [*made] == ["A", "a", "b", "c", "d"]
    assert (own.pop(), own, repr(StableSet([10, 9]))) == ("A", {*"abcd"}, "{9, 10}")
    assert [*StableFrozenSet([None, "a", (1, "b"), 2])] == [2, "a", (1, "b"), None]
