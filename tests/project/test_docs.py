"""The docs' examples run.

A Python block begins with a comment that names its file, and is added to the end of that file.
In a console block, each `$` line is run, and the lines after it must be in its output. What keeps
running is stopped before the next Python block. A page that uses `shop/` or `mysite/` builds on the
Django tutorial.
"""

import re
import shlex
from pathlib import Path

import django
import pytest

from scripts.processes import free_port, wait_until
from tenuto._base.settings.model import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CONFTEST = """
    import pytest
    @pytest.fixture
    def temporal_app():
        from app import temporal
        return temporal
"""


def blocks(page):
    return re.findall(
        r"^```(python|console)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    )


def add_file(project, text):
    path = project.root / re.match(r"# (\S+\.py)\b", text)[1]
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write(f"\n{text}")


def run_session(project, text, port):
    """Yields the processes that keep running."""
    for entry in text.replace("8000", str(port)).split("$ ")[1:]:
        line, *expected = entry.splitlines()
        words = shlex.split(line, comments=True)
        if line.endswith("# keeps running"):
            process = project.start(*words)
            process.wait_for_port(port) if str(port) in line else process.wait_for("is ready")
            yield process
        elif words[0] == "curl":  # A query may come before the workflow has got that far.
            wait_until(
                lambda w=words, e=expected: all(each in project.run(*w) for each in e), line, 30
            )
        else:
            said = project.run(*words)
            assert all(each in said for each in expected), said


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem
)
def test_the_examples_run(project, page):
    steps, port = blocks(page), free_port()
    if page.stem == "django-tasks" and django.VERSION < (6, 0):
        pytest.skip("django.tasks is new in Django 6")
    if page.stem != "django" and any(re.match("# (shop|mysite)/", text) for _, text in steps):
        tutorial = blocks(ROOT / "docs/django.md")
        steps = [
            (kind, text)
            for kind, text in tutorial
            if kind == "python" or re.search("startproject|makemigrations", text)
        ] + steps
    project.env |= {"no_proxy": "127.0.0.1", "TEMPORAL_IN_TESTS": ""}
    running = []
    for kind, text in steps:
        if kind == "console":
            running += run_session(project, text, port)
            continue
        while running:
            running.pop().stop()
        add_file(project, text)
    if (project.root / "manage.py").exists():
        assert "OK" in project.run("python", "manage.py", "test")
    if (project.root / "test_app.py").exists():
        project.write({"conftest.py": CONFTEST})
        assert " passed" in project.run("pytest", "-q", "--tb=short", "--ignore=shop")
    has_a_test = any(project.root.glob("test_*.py"))
    assert has_a_test or any(kind == "console" for kind, _ in steps), "nothing ran these examples"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()
    assert page.name == "README.md" or page.name in (ROOT / "mkdocs.yml").read_text()


def test_every_setting_and_every_code_of_check_is_explained():
    settings, commands = (
        (ROOT / f"docs/{name}.md").read_text() for name in ("settings", "commands")
    )
    assert [name for name in Settings.model_fields if f"`{name}`" not in settings] == []
    source = "".join(path.read_text() for path in ROOT.glob("packages/**/*.py"))
    assert [code for code in re.findall(r'[".]([EW]\d{3})"', source) if code not in commands] == []
