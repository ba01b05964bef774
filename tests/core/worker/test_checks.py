import pytest
from django.test import override_settings

import tenuto
import tenuto_django
from tenuto._worker.checks.offline import check
from tests.helpers import command

HEAD = """
    import dataclasses, tenuto
    from temporalio import activity, workflow
"""
CHARGE = (
    HEAD
    + """
    @tenuto.activity(start_to_close_timeout=5)
    def charge() -> None: ...
"""
)


def flow(body="pass", parameters="", before=""):
    return (
        HEAD
        + f"""
    {before}
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self, {parameters}) -> None:
            {body}
    """
    )


@pytest.fixture
def problems(make_temporal, package):
    """What `check` says of the files. If it finds an error, the worker must refuse too."""

    def run(files, discovered=("",)):
        name = package(files)
        app = make_temporal(modules=[name + each for each in discovered])
        found = check(app._application)
        if errors := [problem for problem in found if problem.is_error]:
            with pytest.raises(tenuto.ConfigurationError) as caught:
                app.worker().__enter__()
            assert errors[0].message in str(caught.value)
        return "\n".join(map(str, found)).replace(name, "PKG")

    return run


def test_two_definitions_with_one_name(problems):
    said = problems({"a.py": CHARGE, "b.py": CHARGE, "c.py": flow(), "d.py": flow()})
    assert (
        "E002: The activity name 'charge' is defined more than once: PKG.a.charge and PKG.b.charge"
        in said
    )
    assert "PKG.c.Flow and PKG.d.Flow" in said


def test_one_definition_seen_twice_is_one(problems):
    again = "from PKG.a import charge\nslow = charge.with_options(start_to_close_timeout=60)"
    assert problems({"a.py": CHARGE, "b.py": again}) == ""


@pytest.mark.parametrize(
    "use",
    [
        "await charge.execute()",
        "await payments.charge.with_options(summary='x').execute_local()",
        "await workflow.execute_activity(payments.charge)",
    ],
)
def test_an_activity_that_discovery_missed(problems, use):
    imports = "from PKG import payments; from PKG.payments import charge"
    said = problems({"payments.py": CHARGE, "flows.py": flow(use, before=imports)}, [".flows"])
    assert (
        "E003: PKG.flows, line 9, runs the activity PKG.payments.charge, which discovery missed"
        in said
    )
    assert "Add 'PKG.payments' to the modules setting" in said


def test_an_activity_on_a_named_queue_may_be_anothers(problems):
    use = "await workflow.execute_activity(charge, task_queue='theirs')"
    files = {"payments.py": CHARGE, "flows.py": flow(use, before="from PKG.payments import charge")}
    assert problems(files, [".flows"]) == ""


def test_a_child_that_discovery_missed(problems):
    files = {
        "child.py": flow().replace("Flow", "Child"),
        "flows.py": flow(
            "await workflow.execute_child_workflow(Child.run)", before="from PKG.child import Child"
        ),
    }
    assert "runs the workflow PKG.child.Child, which discovery missed" in problems(
        files, [".flows"]
    )


def test_a_misspelt_activity_name(problems):
    said = problems(
        {"a.py": CHARGE, "flows.py": flow("await workflow.execute_activity('charges')")}
    )
    assert "warning W002" in said
    assert "Did you mean 'charge'" in said


def test_a_remote_activity_needs_a_queue(problems):
    stub = CHARGE.replace("=5", "=5, remote=True")
    assert "E004" in problems(
        {
            "a.py": stub,
            "flows.py": flow("await charge.execute()", before="from PKG.a import charge"),
        }
    )


def test_a_class_that_the_worker_cant_make(problems):
    source = (
        HEAD
        + """
    class Mailer:
        def __init__(self, host): ...
        @activity.defn
        def send(self): ...
    """
    )
    assert "E005: The worker can't make the class of PKG.a.Mailer.send" in problems(
        {"a.py": source}
    )


def test_a_parameter_that_no_payload_can_fill(problems):
    source = CHARGE.replace("charge()", "charge(gateway: argparse.Action)").replace(
        "import dataclasses", "import argparse"
    )
    assert "E006: The parameter 'gateway' of PKG.a.charge is a Action" in problems({"a.py": source})


def test_a_module_that_does_not_exist(problems):
    assert "E001: modules names 'PKG.absent', which can't be found" in problems({}, [".absent"])


def test_an_import_error_of_the_modules_own_is_its_traceback(problems):
    with pytest.raises(ModuleNotFoundError, match="stripe") as caught:
        problems({"activities.py": "import stripe_that_is_missing"})
    assert str(caught.traceback[-1].path).endswith("activities.py")


def test_discovery_leaves_programs_tests_and_lazy_objects_alone(problems):
    never = "raise SystemExit('imported')"
    lazy = """
        from django.utils.functional import SimpleLazyObject
        from flask import current_app, g, request
        fragile = SimpleLazyObject(lambda: 1 / 0)
    """
    files = dict.fromkeys(["__main__.py", "conftest.py", "test_a.py", "tests/__init__.py"], never)
    assert problems(files | {"a.py": CHARGE, "views.py": lazy}) == ""


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (
            lambda: tenuto.activity(start_to_close=1)(print_it),
            TypeError,
            "Did you mean 'start_to_close_timeout'",
        ),
        (
            lambda: tenuto.activity(start_to_close_timeout="soon")(print_it),
            TypeError,
            "number of seconds",
        ),
        (
            lambda: tenuto.activity(start_to_close_timeout=1)(lambda *a, b: a),
            tenuto.ConfigurationError,
            "passes arguments by position",
        ),
        (
            lambda: tenuto.activity(non_retryable="KeyError")(print_it),
            TypeError,
            "exception classes",
        ),
        (
            lambda: tenuto.activity(start_to_close_timeout=1, retry_policy=3)(print_it),
            TypeError,
            "must be the SDK's RetryPolicy",
        ),
        (lambda: tenuto.on_queue(print_it), TypeError, "name of a queue"),
    ],
)
def test_a_wrong_declaration_fails_where_it_stands(declare, error, message):
    with pytest.raises(error, match=message):
        declare()


def print_it(): ...


@pytest.mark.parametrize("call", ["charge.execute()", "charge.with_options(summary='a').execute()"])
def test_a_forgotten_await(problems, call):
    said = problems({"a.py": CHARGE, "b.py": flow(call, before="from PKG.a import charge")})
    assert said == "error E013: PKG.b, line 9, lacks an `await`, so its activity would never run."


def test_only_an_injected_type_may_be_for_type_checkers_alone(problems):
    source = (
        HEAD
        + """
    from fastapi import Depends
    @tenuto.activity(start_to_close_timeout=5)
    def save(item: %r, db: "Session" = Depends(print)) -> None: ...
    """
    )
    assert "E007" in problems({"a.py": source % "int"})
    assert "E001: save needs the type of 'item' at run time" in problems({"a.py": source % "Item"})


FOR_TYPE_CHECKERS = """
    from __future__ import annotations
    import dataclasses, tenuto, typing
    from temporalio import workflow
    if typing.TYPE_CHECKING:
        from decimal import Decimal

    @dataclasses.dataclass
    class Price:
        amount: Decimal
"""


@pytest.mark.parametrize("hint", ["Decimal", "Price", "list[Price]"])
@pytest.mark.parametrize(
    "definition",
    [
        "@tenuto.activity(start_to_close_timeout=5)\n    def pay(price: %s) -> None: ...",
        "@workflow.defn\n    class Pay:\n        @workflow.run\n"
        "        async def run(self, price: %s) -> None: ...",
    ],
)
def test_a_type_that_is_imported_for_type_checkers_only(problems, definition, hint):
    said = problems({"a.py": f"{FOR_TYPE_CHECKERS}\n    {definition % hint}"})
    assert "'Decimal' is not defined" in said
    assert "outside of `if TYPE_CHECKING`" in said


@pytest.mark.parametrize("decorator", ["functools.cache", "contextlib.contextmanager"])
def test_a_decorator_above_the_activity(problems, decorator):
    above = f"import contextlib, functools\n    @{decorator}\n    @tenuto"
    said = problems({"a.py": CHARGE.replace("@tenuto", above)})
    assert "E017: PKG.a.charge has a decorator above" in said


def test_a_cron_line_with_no_zone_in_a_project_that_has_one(configure, package):
    source = flow() + "\n    tenuto.schedule('s', Flow.run, cron='0 9 * * *')"
    configure(MODULES=[package({"a.py": source})])
    command(tenuto_django.temporal, "check")
    with override_settings(TIME_ZONE="Asia/Tokyo"):
        assert "time_zone='Asia/Tokyo'" in command(tenuto_django.temporal, "check", status=1)
        set_schedule = tenuto_django.temporal.client.set_schedule
        with pytest.raises(ValueError, match="needs a time_zone"):
            set_schedule("mine", "Flow", cron="@daily")
        set_schedule("mine", "Flow", cron="*/5 * * * *").delete()


def test_inject_with_postponed_annotations_gives_no_warning(problems):
    source = """
        from __future__ import annotations
        from typing import Annotated
        import tenuto
        from dependency_injector.wiring import Provide, inject

        @tenuto.activity(start_to_close_timeout=5)
        @inject
        def pay(gateway: Annotated[object, Provide["gateway"]]) -> None: ...
    """
    assert "E007" in problems({"a.py": source})  # A warning would have been raised.


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ({"retryable": OSError}, "non_retryable="),
        ({"retry_policy": 3}, "the SDK's RetryPolicy"),
        ({"priority": "high"}, "a number from 1"),
        ({"task_queue": 3}, "of the type str"),
    ],
)
def test_a_wrong_option_is_refused_at_the_definition(option, said):
    with pytest.raises(TypeError, match=said):
        tenuto.activity(start_to_close_timeout=5, **option)(lambda: None)


@pytest.mark.parametrize(
    ("options", "codes"),
    {
        "retry_on=OSError": ["E019"],
        "retry_policy=RetryPolicy(5)": ["E019"],
        "retry_on=OSError, max_attempts=3": [],
        "non_retryable=OSError": [],
    }.items(),
)
def test_retries_that_the_defaults_rule_out(package, options, codes):
    source = f"""
        from temporalio.common import RetryPolicy
        import tenuto

        @tenuto.activity(start_to_close_timeout=5, {options})
        def send() -> None: ...
    """
    modules = package({"activities.py": source})
    app = tenuto.Temporal(modules=modules, activity_defaults={"max_attempts": 1})._application
    assert [each.code for each in check(app)] == codes
