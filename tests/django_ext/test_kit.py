from pathlib import Path

import pytest

CASES = Path(__file__).with_name("kit_cases.py")


@pytest.mark.parametrize("kind", ["postgres", "sqlite", "mysql"])
def test_under_pytest_django(site, kind, request):
    if kind == "mysql":
        site.env["STORE_MYSQL_PORT"] = str(request.getfixturevalue("mysql").port)
    site.write({"pytest.ini": "[pytest]"})
    said = site.run(
        "pytest",
        "-q",
        "-c",
        "pytest.ini",
        "--noconftest",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        CASES,
        STORE_ONLY=kind,
    )
    assert "6 passed, 1 xfailed" in said


@pytest.mark.parametrize(("kind", "options"), [("postgres", ()), ("sqlite", ("--parallel=2",))])
def test_under_manage_py_test(site, kind, options):
    said = site.run(
        "django-admin",
        "test",
        "tests.django_ext.kit_cases",
        "--noinput",
        *options,
        STORE_ONLY=kind,
    )
    assert "Ran 2 tests" in said
