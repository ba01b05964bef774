"""The SDK's options, by their own names, for type checkers."""

from collections.abc import Mapping
from typing import TypedDict

from temporalio import common

from tenuto._base.durations import Duration
from tenuto._base.options import SearchAttributes


class RpcOptions(TypedDict, total=False):
    rpc_metadata: Mapping[str, str | bytes]
    rpc_timeout: Duration | None


class WorkflowOptions(TypedDict, total=False):
    task_queue: str | None
    result_type: type | None
    execution_timeout: Duration | None
    run_timeout: Duration | None
    task_timeout: Duration | None
    id_reuse_policy: common.WorkflowIDReusePolicy
    id_conflict_policy: common.WorkflowIDConflictPolicy
    retry_policy: common.RetryPolicy | None
    cron_schedule: str
    memo: Mapping[str, object] | None
    search_attributes: SearchAttributes | None
    static_summary: str | None
    static_details: str | None
    start_delay: Duration | None
    priority: common.Priority | int
    versioning_override: common.VersioningOverride | None


class StartOptions(WorkflowOptions, RpcOptions, total=False):
    request_eager_start: bool


class ExecuteOptions(StartOptions, total=False):
    timeout: Duration | None


class WaitOptions(RpcOptions, total=False):
    timeout: Duration | None
    result_type: type | None


class QueryOptions(WaitOptions, total=False):
    reject_condition: common.QueryRejectCondition | None


class UpdateOptions(WaitOptions, total=False):
    id: str | None


class HandleOptions(TypedDict, total=False):
    run_id: str | None
    first_execution_run_id: str | None


class ListOptions(RpcOptions, total=False):
    limit: int | None
    page_size: int
    next_page_token: bytes | None


class StandaloneOptions(RpcOptions, total=False):
    task_queue: str | None
    result_type: type | None
    schedule_to_close_timeout: Duration | None
    schedule_to_start_timeout: Duration | None
    start_to_close_timeout: Duration | None
    heartbeat_timeout: Duration | None
    start_delay: Duration | None
    id_reuse_policy: common.ActivityIDReusePolicy
    id_conflict_policy: common.ActivityIDConflictPolicy
    retry_policy: common.RetryPolicy | None
    search_attributes: common.TypedSearchAttributes | None
    summary: str | None
    priority: common.Priority | int


class ExecuteStandaloneOptions(StandaloneOptions, total=False):
    timeout: Duration | None
