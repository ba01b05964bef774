"""The source of the latest release, from this repository's history."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

RELEASE = "6c04952"
_ROOT = Path(__file__).parents[1]


def is_in_the_history():
    command = ["git", "cat-file", "-e", f"{RELEASE}^{{commit}}"]
    return subprocess.run(command, cwd=_ROOT, capture_output=True).returncode == 0


def export(directory):
    """Returns the PYTHONPATH under which `import tenuto` finds the release."""
    archive = subprocess.check_output(["git", "archive", RELEASE, "packages"], cwd=_ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(directory, filter="data")
    return os.pathsep.join(map(str, Path(directory).glob("packages/*/src")))
