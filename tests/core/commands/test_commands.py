import asyncio
import json
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import pytest
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError

import tenuto
from scripts.processes import free_port, wait_until
from tests.helpers import command


@dataclass
class Line:
    price: Decimal


@tenuto.activity(start_to_close_timeout=10, retry_policy=RetryPolicy(timedelta(hours=1)))
def step(fail: bool) -> None:
    if fail:
        raise ConnectionError("the gateway\nis \x1b[2Jaway")


@workflow.defn
class Total:
    @workflow.run
    async def run(self, line: Line) -> Decimal:
        if line.price < 0:
            raise ApplicationError("negative", type="BadPrice")
        return line.price * 2


@workflow.defn
class Order:
    def __init__(self):
        self.notes = []

    @workflow.run
    async def run(self) -> None:
        await step.execute(False)
        await step.execute_local(False)
        await workflow.sleep(0.01)
        await workflow.execute_child_workflow(
            Total.run, Line(Decimal(1)), id=f"{workflow.info().workflow_id}-c"
        )
        await step.execute(True)

    @workflow.signal
    def note(self, text: str, line: Line) -> None:
        self.notes.append([text, line.price])

    @workflow.query
    def noted(self, count: int) -> list:
        return self.notes[:count]


def test_start_with_a_result(temporal, id):
    said = command(temporal, "start", "Total", '{"price": "1.10"}', f"--id={id}", "--wait=20")
    assert said == f'Started {id}. Its result: "2.20"\n'
    started = json.loads(command(temporal, "start", "Total", '{"price": 1}', "--json"))
    assert temporal.client.get_workflow_handle(started["id"]).result() == 2


def test_signal_query_describe_and_cancel(temporal, id):
    command(temporal, "start", "Order", "--id", id)
    command(temporal, "signal", id, "note", '"gift"', '{"price": "3"}')
    assert command(temporal, "query", id, "noted", "1") == '[["gift","3"]]\n'

    def timeline():
        steps = json.loads(command(temporal, "describe", id, "--json"))["timeline"]
        return steps if any(step["status"] == "retrying" for step in steps) else None

    assert sorted(
        (s["kind"], s["name"], s["status"], s["attempts"] or 0) for s in wait_until(timeline)
    ) == [
        ("activity", "step", "completed", 1),
        ("activity", "step", "retrying", 2),
        ("child", f"Total {id}-c", "completed", 0),
        ("local activity", "step", "completed", 1),
        ("signal", "note", "received", 0),
        ("timer", "0:00:00.010000", "fired", 0),
    ]
    [stuck] = [
        line for line in command(temporal, "describe", id).splitlines() if "retrying" in line
    ]
    assert stuck.startswith("|")
    assert (
        "ConnectionError: the gateway\\nis \\x1b[2Jaway (at tests/core/commands/test_commands.py:"
        in stuck
    )
    assert command(temporal, "cancel", id) == f"Asked {id} to stop.\n"
    wait_until(lambda: "status     canceled" in command(temporal, "describe", id))
    assert "has already closed" in command(temporal, "cancel", id, status=1)


def test_a_failure_in_describe(temporal, id):
    said = command(temporal, "start", "Total", '{"price": -1}', "--id", id, "--wait=20", status=1)
    assert said.startswith("error: The workflow failed: BadPrice: negative (at ")
    assert "failure    BadPrice: negative (at tests/core/commands/test_commands.py:" in command(
        temporal, "describe", id
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("start", "Totl"), "Did you mean 'Total'"),
        (("start", "Total"), "missing a required argument: 'line'"),
        (("start", "Total", '{"price": "a lot"}'), "price: Input should be a valid decimal"),
        (("start", "Order", "--id", "ID"), "has already been started"),
        (("signal", "ID", "note", "gift", "{}"), "Argument 1 is not JSON"),
        (("signal", "ID", "note", "7", '{"price": 1}'), "argument 1 must be str"),
        (("signal", "ID", "not"), "Did you mean 'note'"),
        (("query", "ID", "noted", '"1"'), "argument 1 must be int"),
        (("describe", "absent"), "'absent'"),
        (("describe", ""), "The id must be text"),
        (("list", "--query", "nonsense ="), "invalid query"),
    ],
)
def test_a_mistake_is_one_line_and_nothing_is_sent(temporal, id, words, cause):
    handle = temporal.client.start_workflow(Order.run, id=id)
    [line] = command(temporal, *(word.replace("ID", id) for word in words), status=1).splitlines()
    assert line.startswith("error: ")
    assert cause in line
    assert handle.query(Order.noted, 9) == []
    handle.terminate()


def test_temporal_being_down_is_one_line(make_temporal):
    down = make_temporal(address=f"127.0.0.1:{free_port()}")
    for words in (("list",), ("list", "--json"), ("describe", "a"), ("start", "Order")):
        assert command(down, *words, status=1).endswith("is unavailable: connection refused\n")


async def test_list_pages_through_any_number(temporal, id):
    for first in range(0, 1100, 50):
        await asyncio.gather(
            *(
                temporal.aclient.start_workflow("Idle", id=f"{id}-{n}", task_queue=id)
                for n in range(first, first + 50)
            )
        )

    def listed(*more):
        return command(temporal, "list", "--query", f"TaskQueue = '{id}'", *more)

    await asyncio.to_thread(wait_until, lambda: len(json.loads(listed("--json"))) == 1100)
    head, *rows = (await asyncio.to_thread(listed, "--limit=3")).splitlines()
    assert head.split() == ["ID", "WORKFLOW", "STATUS", "STARTED", "STUCK"]
    assert [row.split()[1:3] for row in rows] == [["Idle", "running"]] * 3
