import os
import shutil
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy

import tenuto
from tests.helpers import command

SOURCE = Path(__file__).with_name("typescript")


@dataclass
class Price:
    amount: Decimal
    currency: str


@tenuto.activity(
    remote=True,
    task_queue="rates",
    start_to_close_timeout=30,
    retry_policy=RetryPolicy(maximum_attempts=1),
)
def convert(price: Price) -> Price: ...


@workflow.defn
class Quote:
    @workflow.run
    async def run(self, price: Price) -> Price:
        return await convert.execute(price)


def test_a_typescript_activity_and_its_failure(project, temporal, server, id):
    if not (shutil.which("npm") or os.environ.get("CI")):
        pytest.skip("Node is not installed")
    shutil.copytree(SOURCE, project.root, dirs_exist_ok=True)
    project.run("npm", "install", "--no-audit", "--no-fund", "--no-package-lock")
    project.start("node", "--import=tsx", "worker.ts", server.address, "rates").wait_for("RUNNING")
    assert temporal.client.execute_workflow(
        Quote.run, Price(Decimal("1.10"), "EUR"), id=id
    ) == Price(Decimal("2.20"), "USD")
    with pytest.raises(WorkflowFailureError) as caught:
        temporal.client.execute_workflow(Quote.run, Price(Decimal(1), "CHF"), id=id)
    cause = f"RangeError: no rate for CHF (at {project.root}/worker.ts:6)"
    assert caught.value.__notes__[0].endswith(cause)
    assert cause in command(temporal, "describe", id)
