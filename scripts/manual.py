"""MkDocs hooks for the pages that the site has and docs/ doesn't.

Its home page is the README. Each public module gets a page from its docstrings, and each file of
the repository that a page links to gets one too.
"""

import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
OUTSIDE = re.compile(r"\]\(\.\./([^)]+)\)")
MODULES = re.findall(r"^## `(.+)`$", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)


def on_config(config):
    signatures = [{module: f"api/{module}.md"} for module in MODULES]
    config.nav[-1]["Reference"].append({"Signatures": signatures})


def on_files(files, config):
    pages = {"index.md": (ROOT / "README.md").read_text().replace("](docs/", "](")}
    pages |= {f"api/{module}.md": _signatures(module) for module in MODULES}
    for page in files.documentation_pages():
        pages |= {
            f"source/{path}.md": _listing(path) for path in OUTSIDE.findall(page.content_string)
        }
    for path, text in pages.items():
        files.append(File.generated(config, path, content=text))


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "reference.md":
        markdown = re.sub(r"^## `(.+)`$", r"\g<0>\n\n[Signatures](api/\1.md)", markdown, flags=re.M)
    return OUTSIDE.sub(r"](source/\1.md)", markdown)


def _signatures(module):
    # Read and not imported, since Django's modules need a project.
    names = griffe.load("tenuto._exports" if module == "tenuto" else module).exports
    return "\n\n".join([f"# `{module}`", *(f"::: {module}.{name}" for name in names)])


def _listing(path):
    unsearched = "---\nsearch:\n  exclude: true\n---\n"
    return f"{unsearched}# `{path}`\n\n````python\n{(ROOT / path).read_text()}````\n"
