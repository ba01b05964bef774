"""What a process pays to import Tenuto."""

import resource
import subprocess
import sys
from functools import partial

from benchmarks.measuring import interleave, show_ratio

_PROGRAMS = {
    "sdk": "import temporalio.client",
    "declaring an activity": "import tenuto; tenuto.activity(start_to_close_timeout=1)(lambda: 1)",
    "  making an app too": "import tenuto; tenuto.activity; tenuto.Temporal()",
}


def _cpu(code):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-c", code], check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def imports():
    contenders = {name: partial(_cpu, code) for name, code in _PROGRAMS.items()}
    found = interleave(contenders, rounds=5, repeats=2)
    for name in [*_PROGRAMS][1:]:
        show_ratio(f"{name}: CPU, against importing the SDK's client", found[name], found["sdk"])
