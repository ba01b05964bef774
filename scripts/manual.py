"""Gathers the pages of the manual's site: those of docs/, and those that only the site has.

Its home page is the README. Each public module gets a page from its docstrings, and each file of
the repository that a page links to gets one too.
"""

import re
import shutil
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
PAGES = ROOT / ".dev/manual"
OUTSIDE = re.compile(r"\]\(\.\./([^)]+)\)")
MODULE = re.compile(r"^## `(.+)`$", re.MULTILINE)


def pages():
    for source, name in (("README.md", "index.md"), ("CHANGELOG.md", "CHANGELOG.md")):
        yield name, (ROOT / source).read_text().replace("](docs/", "](")
    for page in ROOT.glob("docs/*.md"):
        text = page.read_text()
        yield from ((f"source/{path}.md", listing(path)) for path in OUTSIDE.findall(text))
        if page.name == "reference.md":
            yield from ((f"api/{name}.md", signatures(name)) for name in MODULE.findall(text))
            text = MODULE.sub(r"\g<0>\n\n[Signatures](api/\1.md)", text)
        yield page.name, OUTSIDE.sub(r"](source/\1.md)", text)


def signatures(module):
    # Read and not imported, since Django's modules need a project.
    names = griffe.load(
        f"{module}._exports" if module in ("tenuto", "tenuto.ext") else module
    ).exports
    return "\n\n".join([f"# `{module}`", *(f"::: {module}.{name}" for name in names)])


def listing(path):
    unsearched = "---\nsearch:\n  exclude: true\n---\n"
    return f"{unsearched}# `{path}`\n\n````python\n{(ROOT / path).read_text()}````\n"


if __name__ == "__main__":
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(ROOT / "docs", PAGES)
    for name, text in pages():
        (PAGES / name).parent.mkdir(parents=True, exist_ok=True)
        (PAGES / name).write_text(text)
