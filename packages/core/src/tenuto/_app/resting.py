"""A run that only keeps data. It stays open, since retention begins when a run closes."""

from datetime import timedelta

from temporalio.common import WorkflowIDReusePolicy

from tenuto._base.generics import Options


def resting(time: timedelta) -> Options:
    """The options of a run that times out after that long, before it has begun."""
    return {
        "id_reuse_policy": WorkflowIDReusePolicy.REJECT_DUPLICATE,
        "execution_timeout": time,
        "start_delay": time + timedelta(days=1),
    }
