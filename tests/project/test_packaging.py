import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.once

ROOT = Path(__file__).parents[2]
FLOW = """
    import tenuto
    from temporalio import workflow

    @tenuto.activity(start_to_close_timeout=10)
    def where() -> str:
        return tenuto.__file__

    @workflow.defn
    class Where:
        @workflow.run
        async def run(self) -> str:
            return await where.execute()
"""
SET_UP = {
    "django": """
        import django
        from django.conf import settings
        settings.configure(INSTALLED_APPS=["tenuto_django"], TEMPORAL={"MODULES": "flow"})
        django.setup()
        from tenuto_django import temporal
    """,
    "fastapi": """
        import fastapi, tenuto_fastapi
        temporal = tenuto_fastapi.Temporal(fastapi.FastAPI(), modules="flow")
    """,
    "flask": """
        import flask, tenuto_flask
        app = flask.Flask(__name__)
        temporal = tenuto_flask.Temporal(app, modules="flow")
    """,
}
RUN = """
        import importlib, sys, tenuto
        with temporal.worker():
            print(temporal.client.execute_workflow("Where", id=sys.argv[1], timeout=60))
        for part in ("tenuto_django", "tenuto_fastapi", "tenuto_flask", "tenuto.sqlalchemy"):
            try:
                importlib.import_module(part)
            except ImportError as error:
                print(error)
        try:
            tenuto.Temporal(encryption_keys={"a": "A" * 43 + "="}).client.count_workflows()
        except ImportError as error:
            print(error)
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed somewhere else."""
    copy = tmp_path_factory.mktemp("repository")
    shutil.copytree(
        ROOT / "packages", copy / "packages", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([*git, *words], cwd=copy, check=True)
    return copy


@pytest.fixture(scope="module")
def wheel(repository):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", "dist", "."],
        cwd=repository,
        check=True,
    )
    return next(repository.glob("dist/*.whl"))


def test_the_wheel_holds_the_four_typed_packages_and_the_admins_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    packages = ["tenuto", *(f"tenuto_{extra}" for extra in SET_UP)]
    assert {name.partition("/")[0] for name in names if ".dist-info" not in name} == set(packages)
    assert {f"{package}/py.typed" for package in packages} <= names
    assert {
        "tenuto/_dashboard/templates/run.html",
        "tenuto/_dashboard/static/dashboard.css",
        "tenuto_django/templates/tenuto/page.html",
    } <= names


@pytest.mark.parametrize(
    ("extra", "source", "installer"),
    [
        *((extra, source, "uv") for extra in SET_UP for source in ("wheel", "git")),
        ("flask", "git", "pip"),
    ],
)
def test_one_extra_alone_runs_a_workflow(project, repository, wheel, id, extra, source, installer):
    project.write({"flow.py": FLOW, "run.py": SET_UP[extra] + RUN})
    python = project.root / "env/bin/python"
    wanted = (
        f"tenuto[{extra}] @ {wheel.as_uri() if source == 'wheel' else f'git+{repository.as_uri()}'}"
    )
    project.run("python", "-m", "venv", "--without-pip", "env")
    if installer == "uv":
        project.run("uv", "pip", "install", "--quiet", f"--python={python}", wanted)
    else:
        project.run(
            "python",
            "-m",
            "pip",
            f"--python={python}",
            "install",
            "--quiet",
            "--no-compile",
            wanted,
        )
    said = project.run(python, "run.py", id)
    assert f"{project.root}/env/lib/" in said
    for missing in {*SET_UP, "sqlalchemy", "encryption"} - {extra}:
        assert f"Install it with the extra: tenuto[{missing}]" in said
