"""Why versioned workers get no work from a queue that they poll."""

import shlex
from typing import NamedTuple

from temporalio.api.deployment.v1 import WorkerDeploymentVersion
from temporalio.api.enums.v1 import VersioningBehavior, WorkerVersioningMode
from temporalio.api.taskqueue.v1 import PollerInfo
from temporalio.api.workflowservice.v1 import DescribeTaskQueueResponse
from temporalio.client import WorkflowExecution

from tenuto._client.pollers import live_pollers

_VERSIONED = WorkerVersioningMode.WORKER_VERSIONING_MODE_VERSIONED


class Build(NamedTuple):
    deployment: str
    id: str

    def __str__(self) -> str:
        return f"the build {self.id!r} of {self.deployment!r}"

    @property
    def promotion(self) -> str:
        return (
            "temporal worker deployment set-current-version "
            f"--deployment-name {shlex.quote(self.deployment)} --build-id {shlex.quote(self.id)}"
        )


def pinned_build(run: WorkflowExecution) -> Build | None:
    info = run.raw_info.versioning_info
    if info.HasField("versioning_override"):
        return _build(info.versioning_override.pinned.version)
    is_pinned = info.behavior == VersioningBehavior.VERSIONING_BEHAVIOR_PINNED
    return _build(info.deployment_version) if is_pinned else None


def why_no_build_serves(
    queue: DescribeTaskQueueResponse, pinned: Build | None = None
) -> str | None:
    """None also if no worker polls at all, unless the work is pinned."""
    polling = {_build_of(each) for each in live_pollers(queue)}
    if pinned:
        why = f"It is pinned to {pinned}, which has no worker: start one from that code."
        return None if pinned in polling else why
    current = _build(queue.versioning_info.current_deployment_version)
    if current in polling or not polling:
        return None
    newest = max(filter(None, polling), default=None)
    if current:
        other = f", or run: {newest.promotion}" if newest else "."
        return f"No worker runs {current}, which is the current one: start one{other}"
    assert newest
    return f"No build is current, so {newest} gets no work. Run: {newest.promotion}"


def _build(version: WorkerDeploymentVersion) -> Build | None:
    return Build(version.deployment_name, version.build_id) if version.build_id else None


def _build_of(poller: PollerInfo) -> Build | None:
    options = poller.deployment_options
    is_versioned = options.worker_versioning_mode == _VERSIONED
    return Build(options.deployment_name, options.build_id) if is_versioned else None
