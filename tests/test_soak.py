import sys
from pathlib import Path

import pytest

from scripts.processes import Process


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("store", "mode"), [("django", "outbox"), ("sqlalchemy", "outbox"), ("django", "plain")]
)
def test_a_small_soak(store, mode):
    """It exits 0 if the outbox lost nothing, or if the plain way lost something."""
    options = ("--orders=150", "--kills=4", f"--store={store}", f"--mode={mode}")
    with Process(
        sys.executable, "-m", "scripts.soak", *options, cwd=Path(__file__).parents[1]
    ) as soak:
        assert soak.wait(550) == 0, soak.output
        assert "120  committed orders\n" in soak.output
