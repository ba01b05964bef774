import ast
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import django
import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = {path.name: path for path in ROOT.glob("packages/*/src/tenuto*")}
FRAMEWORKS = {
    "tenuto": set(),
    "tenuto_django": {"django", "asgiref"},
    "tenuto_fastapi": {"fastapi", "starlette"},
    "tenuto_flask": {"flask", "flask_login", "click"},
}
EXPORTS = {
    "tenuto": """INJECTED ActivityHandle AsyncActivityHandle AsyncClient AsyncWorkflowHandle Client
        ConfigurationError Injector PayloadTooLargeError Saga Temporal TenutoError UnavailableError
        UnknownNameError WaitTimeoutError WithStartWorkflowOperation WorkerLostError WorkflowHandle
        WorkflowNotFoundError activity bind_context current_context idempotency_key on_queue
        same_worker schedule""",
    "tenuto.sqlalchemy": "add_tables current_session metadata",
    "tenuto.testing": "ActivityTimeout Started TemporalEnv TemporalTestMixin",
    "tenuto_django": "temporal",
    "tenuto_django.admin": "WorkflowsMixin register",
    "tenuto_django.http": """ErrorMiddleware astart_response astatus_response codec_urls
        start_response status_response""",
    "tenuto_django.middleware": "TemporalMiddleware",
    "tenuto_django.tasks": "TemporalBackend",
    "tenuto_fastapi": "SyncTemporalClient Temporal TemporalClient get_client get_sync_client",
    "tenuto_fastapi.http": """add_error_handlers codec_router start_response start_schema
        status_response status_schema""",
    "tenuto_flask": "Temporal",
    "tenuto_flask.http": "add_error_handlers codec_blueprint start_response status_response",
}
DJANGOS_OWN = {"apps", "management", "migrations", "models"}


def imports_of(package):
    for path in PACKAGES[package].rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("package", FRAMEWORKS)
def test_imports_point_one_way(package):
    others = {
        name for other, names in FRAMEWORKS.items() if other != package for name in (other, *names)
    }
    used = {name.partition(".")[0] for _, name in imports_of(package)}
    assert used & others <= {"tenuto"}


def test_only_one_module_imports_the_sdks_private_names():
    users = {
        path.name
        for package in PACKAGES
        for path, name in imports_of(package)
        if name.startswith("temporalio") and "._" in name
    }
    assert users == {"_sdk.py"}


def test_the_public_modules():
    found = {
        f"{package}.{module.name}"
        for package, path in PACKAGES.items()
        for module in pkgutil.iter_modules([str(path)])
        if not module.name.startswith("_") and module.name not in DJANGOS_OWN
    }
    assert found | PACKAGES.keys() == EXPORTS.keys()


@pytest.mark.parametrize("module", EXPORTS)
def test_the_exported_names_are_these_and_are_in_the_reference(module):
    package, _, name = module.partition(".")
    file = PACKAGES[package] / f"{name or ('_exports' if package == 'tenuto' else '__init__')}.py"
    assignments = [
        node for node in ast.parse(file.read_text()).body if isinstance(node, ast.Assign)
    ]
    [names] = [
        ast.literal_eval(node.value)
        for node in assignments
        if ast.unparse(node.targets[0]) == "__all__"
    ]
    assert sorted(names) == sorted(EXPORTS[module].split())
    reference = (
        (ROOT / "docs/reference.md")
        .read_text()
        .partition(f"## `{module}`")[2]
        .partition("\n## `")[0]
    )
    assert [name for name in names if f"`{name}" not in reference] == []


def test_the_core_loads_no_framework_and_no_extra():
    code = "import sys; from tenuto import *; print(Temporal.__name__, *sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert loaded[0] == "Temporal"
    assert not {
        "django",
        "fastapi",
        "flask",
        "sqlalchemy",
        "dependency_injector",
        "cryptography",
    } & set(loaded)


def test_ci_runs_the_django_that_it_means_to():
    assert django.__version__.startswith(os.environ.get("EXPECTED_DJANGO", ("5.2", "6")))
