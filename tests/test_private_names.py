"""When a library renames one of these, this says which. Other tests cover what each one does."""

import inspect

import pytest
from dependency_injector import wiring
from django.db.transaction import Atomic
from temporalio import activity, client, service, workflow
from temporalio.worker import Worker, _activity, _workflow_instance
from temporalio.worker.workflow_sandbox import _runner

INSTANCE = _workflow_instance._WorkflowInstanceImpl


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (workflow._Definition.from_class, "cls"),
        (workflow._Definition.from_run_fn, "fn"),
        (workflow._Definition.must_from_class, "cls"),
        (workflow._SignalDefinition.from_fn, "fn"),
        (workflow._QueryDefinition.from_fn, "fn"),
        (activity._Definition, "name fn is_async no_thread_cancel_exception arg_types ret_type"),
        (activity._Definition.from_callable, "fn"),
        (service.ServiceClient._rpc_call, "self rpc req resp_type service retry metadata timeout"),
        (INSTANCE.workflow_set_signal_handler, "self name handler"),
        (INSTANCE._run_once, "self check_conditions jobs"),
        (INSTANCE._convert_payloads, "self payloads types payload_converter"),
        (
            _activity._RunningActivity.cancel,
            "self cancelled_by_request cancelled_due_to_heartbeat_error",
        ),
        (_runner._Instance, "instance_details runner_class restrictions"),
        (_runner._Instance._run_code, "self code extra_globals"),
        (wiring.ProvidersMap.resolve_provider, "self provider modifier"),
        (wiring._is_patched, "fn"),
    ],
)
def test_a_signature(function, parameters):
    assert list(inspect.signature(function).parameters) == parameters.split()


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (workflow.update, '"_defn"'),
        (activity._Definition, '"__temporal_activity_definition"'),
        (client.WithStartWorkflowOperation, "self._workflow_handle"),
        (client.WithStartWorkflowOperation, "self._start_workflow_input"),
        (INSTANCE, "self._deleting"),
        (INSTANCE._next_seq, "self._curr_seqs.get(type, 0) + 1"),
        (INSTANCE, "raise self._current_activation_error"),
        (INSTANCE._apply_resolve_activity, "handle._input.activity"),
        (_activity._ActivityWorker._execute_activity, '"Failed decoding arguments"'),
        (INSTANCE, '"__temporal_error_identifier"'),
        (Worker, "self._activity_worker"),
        (_activity._ActivityWorker, "self._running_activities"),
        (_activity._ActivityWorker._execute_activity, "self._activities.get(start.activity_type"),
        (Atomic, "self._from_testcase"),
    ],
)
def test_an_attribute(owner, name):
    assert name in inspect.getsource(owner)


def test_an_attempt_reads_its_definition_before_it_first_waits():
    source = inspect.getsource(_activity._ActivityWorker._execute_activity)
    assert source.index("self._activities.get(") < source.index("await ")


def test_a_task_result_keeps_its_value_where_we_put_it():
    tasks = pytest.importorskip("django.tasks.base", reason="django.tasks is new in Django 6")
    assert "_return_value" in tasks.TaskResult.__dataclass_fields__
