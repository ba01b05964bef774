"""The source of earlier releases, from this repository's history."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

FIRST, LATEST = "6c04952", "db765b8"
_ROOT = Path(__file__).parents[1]


def is_in_the_history(commit):
    command = ["git", "cat-file", "-e", f"{commit}^{{commit}}"]
    return subprocess.run(command, cwd=_ROOT, capture_output=True).returncode == 0


def export(commit, directory):
    """Returns the PYTHONPATH under which `import tenuto` finds that release."""
    archive = subprocess.check_output(["git", "archive", commit, "packages"], cwd=_ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(directory, filter="data")
    return os.pathsep.join(map(str, Path(directory).glob("packages/*/src")))
