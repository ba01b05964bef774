from decimal import Decimal

import pytest
from temporalio import workflow

import tenuto
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.binding import bind, parameters_of
from tenuto._definitions.signatures import Signature
from tenuto.testing import Started, started


@tenuto.activity(start_to_close_timeout=10, max_attempts=1)
def total(label: str, unit: str = "EUR", *tags: str, **amounts: Decimal) -> str:
    return f"{label} {unit} {tags} {[*amounts]} {sum(amounts.values())}"


@workflow.defn
class Totals:
    @workflow.run
    async def run(self) -> str:
        return await total.execute("b", tip=Decimal("0.5"))


def test_a_job_and_a_workflow_pass_any_keywords(temporal, id):
    amounts = {"from": Decimal("1.10"), "sales tax": Decimal(2)}
    job = temporal.client.enqueue(total, "a", "CHF", "x", "y", **amounts)
    assert job.result() == "a CHF ('x', 'y') ['from', 'sales tax'] 3.10"
    assert temporal.client.execute_workflow(Totals.run, id=id) == "b EUR () ['tip'] 0.5"
    with pytest.raises(TypeError, match="argument 'tip' must be"):
        temporal.client.enqueue(total, "a", tip=[])


def after_a_deploy(old, new, *args, **kwargs):
    sent = Arguments.of_call(Signature.of(old), args, kwargs)
    binding = bind(Signature.of(new), parameters_of(Signature.of(old), sent), len(sent))
    args, named = binding.call(sent)
    return new(*args, **named)


def test_a_keyword_can_become_a_parameter_and_the_reverse():
    def loose(a, **more):
        return a, more

    def strict(a, b=2, c=3):
        return a, b, c

    def renamed(z, **more):
        return z, more

    assert after_a_deploy(loose, strict, 1, c=9) == (1, 2, 9)
    assert after_a_deploy(strict, loose, 1, c=9) == (1, {"c": 9})
    assert after_a_deploy(loose, renamed, 1, c=9) == (1, {"c": 9})
    with pytest.raises(TypeError, match="was called with 'd'"):
        after_a_deploy(loose, strict, 1, d=9)


def test_a_test_sees_the_keywords_by_name(make_temporal):
    make_temporal(in_tests="record").client.enqueue(total.with_options(id="a"), "x", tip=Decimal(1))
    assert started() == [Started("total", "a", ["x"], kwargs={"tip": Decimal(1)})]
