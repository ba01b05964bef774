import sys
from pathlib import Path

import pytest

from scripts.processes import Process

pytestmark = [pytest.mark.once, pytest.mark.timeout(600)]


def soak(*options, seed=2):
    command = (sys.executable, "-m", "scripts.soak", f"--seed={seed}", *options)
    with Process(
        *command, cwd=Path(__file__).parents[2], env={"TENUTO_TIMINGS": '{"lease": 15}'}
    ) as process:
        return process.wait(550), process.output


@pytest.mark.usefixtures("mysql")
def test_a_short_soak_finds_nothing():
    status, said = soak(
        "--setup=django-mysql-repeatable-encrypted", "--requests=500", "--faults=12"
    )
    assert status == 0, said
    assert "0 lost, 0 doubled, 0 orphaned, 0 out of order, 0 overtaken" in said
    assert "in 20 stories" in said


def test_the_checker_sees_a_safeguard_that_is_taken_out():
    options = ("--setup=fastapi-postgres-encrypted", "--requests=20", "--faults=0", "--jobs=10")
    # On a busy machine, the first of two jobs may end before the second could get in.
    runs = (soak(*options, "--without=lingering", seed=seed) for seed in range(2, 6))
    said = next(said for status, said in runs if status == 1)
    assert ", seed " in said
    assert "OVER THE LIMIT" in said.partition("The story of")[2]
