import ast
import graphlib
import importlib
import inspect
import os
import pkgutil
import re
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path
from typing import Protocol, get_args, get_origin

import django
import grimp
import pytest

from tenuto._homes import HOMES
from tenuto._sdk.compatibility import NEWEST_TESTED, PRIVATE_NAMES

ROOT = Path(__file__).parents[2]
PACKAGES = {path.name: path for path in ROOT.glob("packages/*/src/tenuto*")}
FRAMEWORKS = {
    "tenuto": set(),
    "tenuto_django": {"django", "asgiref"},
    "tenuto_fastapi": {"fastapi", "starlette"},
    "tenuto_flask": {"flask", "flask_login", "click"},
}
EXPORTS = {
    "tenuto": """Batched Hooks Job JobState
        INJECTED ActivityHandle AsyncActivityHandle AsyncClient AsyncWorkflowHandle Client
        ConfigurationError Injector PayloadTooLargeError Saga Temporal TenutoError UnavailableError
        UnknownNameError WaitTimeoutError WithStartWorkflowOperation WorkerLostError WorkflowHandle
        WorkflowNotFoundError activity bind_context current_context idempotency_key on_queue
        same_worker schedule Activity AsyncOutbox AsyncOutboxHandle AsyncUpdateHandle Health Outbox
        OutboxHandle UpdateHandle Worker Progress Semaphore Event Refusal publish set_progress
        send_now
        ScheduleHandle AsyncScheduleHandle OutboxScheduleHandle AsyncOutboxScheduleHandle""",
    "tenuto.ext": """Chooser CodecEndpoint Databases Execute Extension Framework Inspector Need
        OutboxCall OutboxOverview OutboxRequest Problem Provider Replies Reply ReplyOptions Report
        RequestValues Run SettingsArguments Step Store Summary Transaction add_commands as_timedelta
        plain_form reload_settings request_context require run_command sqlalchemy_databases
        worker_in_app EventStream Directory Files Overview Queue Writes WriteGuard
        Action Dashboard DashboardRequest Note Page Poller Visit""",
    "tenuto.sentry": "TenutoIntegration",
    "tenuto.sqlalchemy": "add_tables callers_session current_session metadata",
    "tenuto.testing": "ActivityTimeout Started TemporalEnv TemporalTestMixin started",
    "tenuto_django": "temporal",
    "tenuto_django.admin": "WorkflowsMixin register",
    "tenuto_django.http": """ErrorMiddleware astart_response astatus_response codec_urls
        start_response status_response events_response aevents_response""",
    "tenuto_django.middleware": "TemporalMiddleware TemporalRequest",
    "tenuto_django.tasks": "TemporalBackend",
    "tenuto_fastapi": "SyncTemporalClient Temporal TemporalClient get_client get_sync_client",
    "tenuto_fastapi.http": """add_error_handlers codec_router start_response start_schema
        status_response status_schema events_response dashboard_router""",
    "tenuto_flask": "Temporal",
    "tenuto_flask.http": """add_error_handlers codec_blueprint start_response status_response
        events_response dashboard_blueprint""",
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


def test_only_one_folder_imports_the_sdks_private_names():
    users = {
        path.parent.name
        for package in PACKAGES
        for path, name in imports_of(package)
        if name.startswith("temporalio") and re.search(r"\._|\.bridge\b", name)
    }
    assert users == {"_sdk"}


def test_the_start_up_check_has_every_private_name_that_is_used():
    listed = set(re.findall(r"\w+", " ".join([*PRIVATE_NAMES, *PRIVATE_NAMES.values()])))
    for path in PACKAGES["tenuto"].glob("_sdk/*.py"):
        text = re.sub(r"tenuto\.\S+|\._asdict", "", path.read_text())
        own = set(re.findall(r"(?:def |^|self\.)(_\w+)(?=\(\s*self|:.* =| =)", text, re.MULTILINE))
        used = set(re.findall(r"""[."](_[A-Za-z]\w+|__temporal\w+)""", text))
        assert (path.name, used - own - listed) == (path.name, set())


def test_the_sdks_range_ends_at_the_newest_tested_version():
    major, minor = NEWEST_TESTED.split(".")
    assert f',<{major}.{int(minor) + 1}"' in (ROOT / "pyproject.toml").read_text()


def test_the_changelog_begins_with_this_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert re.search("^## (.+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == project["version"]


@pytest.mark.parametrize("package", [name for name in PACKAGES if name != "tenuto"])
def test_an_extension_uses_nothing_private_of_the_core(package):
    assert [name for _, name in imports_of(package) if re.match(r"tenuto\..*\b_", name)] == []
    source = "".join(path.read_text() for path in PACKAGES[package].rglob("*.py"))
    assert (
        re.findall(r"\b(?:temporal|tenuto|ext|client)\._\w+|\._application|\._own\b", source) == []
    )


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 200


def exported_by(module):
    if module == "tenuto_django.tasks" and django.VERSION < (6, 0):
        pytest.skip("django.tasks is new in Django 6")
    imported = importlib.import_module(module)
    return {name: getattr(imported, name) for name in imported.__all__}


def is_ours(value):
    return getattr(value, "__module__", "").startswith("tenuto")


def public_calls(module):
    """The module's functions, and its classes' methods and properties, by name."""
    for name, value in exported_by(module).items():
        if inspect.isfunction(value):
            yield name, value
        for base in filter(is_ours, value.__mro__ if inspect.isclass(value) else ()):
            for attribute, member in vars(base).items():
                member = getattr(member, "fget", None) or getattr(member, "__func__", member)
                if inspect.isfunction(member) and not attribute.startswith("_"):
                    yield f"{name}.{attribute}", member


@pytest.mark.parametrize("module", EXPORTS)
def test_every_public_name_has_a_docstring(module):
    classes = [(name, each) for name, each in exported_by(module).items() if inspect.isclass(each)]
    bare = [name for name, cls in classes if (cls.__doc__ or f"{name}(").startswith(f"{name}(")]
    assert bare + [name for name, call in public_calls(module) if not call.__doc__] == []


@pytest.mark.parametrize("module", EXPORTS)
def test_every_type_that_a_public_call_returns_is_exported(module):
    def classes_in(hint):
        yield from filter(inspect.isclass, [get_origin(hint) or hint])
        yield from (inner for each in get_args(hint) for inner in classes_in(each))

    public = {name for names in EXPORTS.values() for name in names.split()}
    hidden = {
        f"{name} -> {cls.__name__}"
        for name, call in public_calls(module)
        for cls in classes_in(call.__annotations__.get("return"))
        if is_ours(cls) and cls.__name__ not in public and Protocol not in cls.__bases__
    }
    assert hidden == set()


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
    names = exported_by(module)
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


def loaded_by(code):
    said = subprocess.check_output(
        [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    )
    return set(said.decode().split())


def test_declaring_an_activity_loads_neither_pydantic_nor_the_engine():
    loaded = loaded_by("import tenuto; tenuto.activity(start_to_close_timeout=1)(lambda: 1)")
    assert "pydantic" not in loaded
    assert not [name for name in loaded if re.match(r"tenuto\._(app|client|worker|features)", name)]


def test_an_app_loads_no_pages_or_commands_and_all_that_a_workflow_may_ask_for():
    """A first import inside a run would count against its time."""
    loaded = loaded_by("from tenuto import activity, ext; ext.Extension")
    assert not [name for name in loaded if re.match(r"tenuto\._(dash|comm|inspection)", name)]
    assert {*HOMES.values(), "tenuto._definitions.workflow_calls"} - loaded == {
        "tenuto._features.events.publishing"  # It is small, and imports only what is loaded.
    }


def test_ci_runs_the_versions_that_it_means_to():
    expected = dict(each.split("=") for each in os.environ.get("EXPECTED", "django=").split())
    assert [name for name in expected if not version(name).startswith(expected[name])] == []
