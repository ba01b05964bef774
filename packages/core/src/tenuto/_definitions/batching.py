"""What `activity.batched` has said."""

from datetime import timedelta
from typing import Any, Generic, NamedTuple, Self, Unpack

from tenuto._base.durations import as_timedelta
from tenuto._base.generics import Options, P
from tenuto._definitions import options as opt
from tenuto._definitions.activities import BaseActivity, spec_of
from tenuto._definitions.specs import ActivitySpec

LARGEST_BATCH, _LONGEST_WAIT = 10_000, timedelta(hours=1)
_OF_A_JOB = "its jobs have no run of their own"
_CANNOT_BE_HONOURED = {
    **dict.fromkeys(opt.EnqueueOptions.__annotations__, _OF_A_JOB),
    "semaphore": _OF_A_JOB,
    "activity_id": _OF_A_JOB,
    "heartbeat_timeout": "the batch heartbeats for its jobs",
    "schedule_to_start_timeout": "the server sees only the batch wait, though `expires` works",
}


class Batching(NamedTuple):
    size: int
    wait: timedelta

    @classmethod
    def checked(cls, name: str, size: object, wait: object) -> Self:
        if type(size) is not int or not 1 <= size <= LARGEST_BATCH:
            raise ValueError(f"{name}: size must be a whole number from 1 to {LARGEST_BATCH:,}.")
        if (length := as_timedelta(wait, f"{name}: wait")) > _LONGEST_WAIT:
            raise ValueError(f"{name}: wait must be an hour at most.")
        return cls(size, length)


class BaseBatched(Generic[P]):
    def __init__(self, activity: BaseActivity[P, Any, Any], batching: Batching) -> None:
        refuse_what_a_batch_lacks(spec_of(activity), {})
        self.__wrapped__, self.__tenuto_batching__ = activity, batching

    def with_options(self, **options: Unpack[opt.CallOptions]) -> Self:
        """The same with other options of the activity."""
        return type(self)(self.__wrapped__.with_options(**options), self.__tenuto_batching__)

    def __repr__(self) -> str:
        return f"<activity {spec_of(self.__wrapped__).name}, batched>"


def refuse_what_a_batch_lacks(spec: ActivitySpec, defaults: Options) -> None:
    if spec.behaviour.remote or spec.behaviour.has_rate:
        why = "is remote" if spec.behaviour.remote else "has a rate limit, which counts tasks"
        raise TypeError(f"{spec.name} {why}, so it can't be batched. Enqueue it as a plain job.")
    options = spec.options(defaults)
    for name in options.keys() & _CANNOT_BE_HONOURED.keys():
        if options[name] is not None:
            raise TypeError(
                f"{spec.name} can't be batched with {name}, since {_CANNOT_BE_HONOURED[name]}. "
                f"Enqueue it as a plain job, or use with_options({name}=None).batched()."
            )
