"""`./dev generate`: write the repeated overloads and the blocking twins. `--check` only looks."""

import ast
import re
import subprocess
import sys
from pathlib import Path

from scripts import overloads, twins

CORE = Path(__file__).parents[1] / "packages/core/src/tenuto"
ONLY_OVERLOADS = ("_api/with_start.py", "_api/activity.py")
DELEGATING = {
    "_api/async_client.py": "_api/client.py",
    "_api/async_schedules.py": "_api/schedules.py",
    "_api/async_handles.py": "_api/handles.py",
}
TRANSLATED = {"_api/async_outbox.py": "_api/outbox.py"}


def generated():
    """Each file that is written in part or in whole, with the text that it should have."""
    for name in (*ONLY_OVERLOADS, *DELEGATING, *TRANSLATED):
        source = overloads.without_overloads((CORE / name).read_text())
        yield name, _finished(name, source)
        if name in DELEGATING:
            module = "tenuto." + name.removesuffix(".py").replace("/", ".")
            yield _twin(name, DELEGATING[name], twins.delegating(source, module))
        elif name in TRANSLATED:
            yield _twin(name, TRANSLATED[name], twins.translated(source))
    for package in ("", "ext/"):
        name = f"{package}_homes.py"
        yield name, _finished(name, _homes((CORE / package / "_exports.py").read_text()))


def _homes(exports):
    imports = [each for each in ast.parse(exports).body if isinstance(each, ast.ImportFrom)]
    homes = dict(sorted((name.name, each.module) for each in imports for name in each.names))
    heading = "The module of each name in _exports.py. `./dev generate` writes it."
    return f'"""{heading}"""\n\nHOMES = {homes!r}\n'


def _twin(original, name, source):
    heading = f'"""The blocking twin of {Path(original).name}. `./dev generate` writes it."""'
    # What passes through an overloaded original loses its type.
    heading += '\n\n# mypy: disable-error-code="no-any-return"' * ("block(" in source)
    return name, _finished(name, re.sub(r"\A.*", heading, source))


def _finished(name, source):
    source = overloads.with_overloads(source)
    for tidy in (("format",), ("check", "--fix-only", "--select=F401,F811,I"), ("format",)):
        command = [
            sys.executable,
            "-m",
            "ruff",
            *tidy,
            "--quiet",
            f"--stdin-filename={CORE / name}",
        ]
        source = subprocess.check_output(command, input=source, text=True)
    return source


def main(*options):
    stale = {
        name: text
        for name, text in generated()
        if not (CORE / name).exists() or (CORE / name).read_text() != text
    }
    if options == ("--check",) and stale:
        sys.exit(f"Stale: {', '.join(stale)}. Run ./dev generate.")
    for name, text in stale.items():
        (CORE / name).write_text(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
