"""When a library renames one of these, this says which. Other tests cover what each one does."""

import inspect
import warnings

import pytest
from dependency_injector import wiring
from django.db.transaction import Atomic
from temporalio import activity
from temporalio.bridge.proto.activity_task import Cancel
from temporalio.client import Client
from temporalio.worker import Worker, _activity, _workflow_instance

from tenuto._sdk.activities import UNREADABLE_ARGUMENTS, Attempts


@pytest.mark.parametrize(
    ("damage", "name"),
    [
        ("del impl._WorkflowInstanceImpl._run_once", "_WorkflowInstanceImpl._run_once"),
        ("impl._WorkflowInstanceImpl.__init__ = lambda self: None", "_deleting in "),
        ("del impl._WorkflowInstanceImpl", "_WorkflowInstanceImpl.__init__"),
    ],
)
def test_an_sdk_that_lacks_one_is_refused_at_start_up(project, damage, name):
    code = f"import temporalio.worker._workflow_instance as impl; {damage}; import tenuto"
    said = project.run("python", "-c", f"{code}; tenuto.Temporal", status=1).splitlines()[-1]
    assert said.startswith("tenuto.ConfigurationError: temporalio 1.")
    assert name in said


@pytest.mark.parametrize(
    ("owner", "text"),
    [
        (_activity._ActivityWorker._execute_activity, f'"{UNREADABLE_ARGUMENTS}"'),
        (_workflow_instance._WorkflowInstanceImpl, '"__temporal_error_identifier"'),
        (_workflow_instance._WorkflowInstanceImpl._next_seq, "self._curr_seqs.get(type, 0) + 1"),
        (wiring.ProvidersMap.resolve_provider, "modifier"),
        (wiring._is_patched, "(fn"),
        (Atomic, "self._from_testcase"),
    ],
)
def test_what_the_code_says(owner, text):
    assert text in inspect.getsource(owner)


def test_an_attempt_reads_its_definition_before_it_first_waits():
    source = inspect.getsource(_activity._ActivityWorker._execute_activity)
    assert source.index("self._activities.get(") < source.index("await ")


def test_a_task_result_keeps_its_value_where_we_put_it():
    tasks = pytest.importorskip("django.tasks.base", reason="django.tasks is new in Django 6")
    assert "_return_value" in tasks.TaskResult.__dataclass_fields__


async def test_a_cancellation_that_crosses_an_attempts_end_is_no_warning(server):
    """Under `-W error`, the SDK's warning would end the worker."""

    @activity.defn
    async def nothing() -> None: ...

    client = await Client.connect(server.address)
    async with Worker(client, task_queue="nobodys", activities=[nothing]) as worker:
        Attempts(worker, lambda *_: None, lambda token, start, run: run(), lambda token: False)
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            worker._activity_worker._handle_cancel_activity_task(b"has ended", Cancel())
    assert heard == []
