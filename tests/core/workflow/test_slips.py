"""Slips inside a workflow, which the plain SDK reports far from their cause or not at all."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from traceback import format_exception

import pytest
from temporalio import workflow

import tenuto
from tests.helpers import command, logged

TIMEOUT = timedelta(seconds=10)


@dataclass
class Loan:
    days: int = 14


@tenuto.activity(start_to_close_timeout=10)
def extend(loan: Loan) -> int:
    return loan.days or "no days"


@workflow.defn
class Lend:
    @workflow.run
    async def run(self, slip: str, loan: Loan) -> None:
        match slip:
            case "argument":
                with suppress(Exception):
                    await extend.execute("a loan")
            case "argument, by name":
                await workflow.execute_activity("extend", "a loan", start_to_close_timeout=TIMEOUT)
            case "result":
                await extend.execute(Loan(0))
            case "plain call":
                extend(loan)
            case "compensation":
                tenuto.Saga().add_compensation(None)


@pytest.fixture
def error_of(temporal, id, caplog):
    def run(slip):
        handle = temporal.client.start_workflow(Lend.run, slip, Loan(), id=id)
        error = logged(caplog, id).exc_info[1]
        scheduled = handle.describe().raw_description.pending_activities
        handle.terminate()
        return "".join(format_exception(error)), len(scheduled)

    return run


def test_a_wrong_argument_is_never_scheduled_and_cant_be_caught(error_of):
    said, scheduled = error_of("argument")
    assert 'await extend.execute("a loan")' in said
    assert "argument 1 must be tests.core.workflow.test_slips.Loan, and is str" in said
    assert scheduled == 0


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ("argument, by name", "An argument of extend is no Loan (Input should be an object)"),
        ("result", "The activity extend returned what is no int"),
        ("plain call", "Use `await extend.execute(...)`"),
        ("compensation", "add_compensation(refund, 7)"),
    ],
)
def test_the_error_names_the_cause(error_of, slip, message):
    assert message in error_of(slip)[0]


def test_a_misspelt_field_is_refused(temporal, id):
    assert "(dayz: " in command(temporal, "start", "Lend", '""', '{"dayz": 2}', status=1)
    with pytest.raises(TypeError, match=r"\['dayz'\] is lost"):
        temporal.client.execute_workflow(Lend.run, "", {"dayz": 2}, id=id)
