"""Turning a call's options into a job's plan, and into the options of its start."""

import uuid
from datetime import UTC, datetime, timedelta

from temporalio.common import WorkflowIDConflictPolicy

from tenuto._app.application import Application
from tenuto._base.errors import UnknownNameError, suggest
from tenuto._base.generics import Options
from tenuto._base.side_queues import features_queue
from tenuto._client.calls import check_id
from tenuto._definitions import options as opt
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.binding import rules_of
from tenuto._definitions.registry import Registry
from tenuto._definitions.specs import ActivitySpec
from tenuto._features.jobs import names
from tenuto._features.jobs.listeners import call_of, why_it_cannot_follow
from tenuto._features.jobs.plan import FailureCall, JobPlan
from tenuto._features.limits.rate_routing import route
from tenuto._features.maps.headers import StoredOptions

_LONGEST_WAIT = timedelta(days=36_525)
_OF_THE_RUN = ("priority", "search_attributes")
_USE_EXISTING = WorkflowIDConflictPolicy.USE_EXISTING


def planned(
    app: Application, spec: ActivitySpec, arguments: Arguments | None, now: datetime | None
) -> tuple[JobPlan, Options]:
    name, registry = spec.name, app.registry
    record, options = registry.declared[name], spec.options_to_run(registry.activity_defaults)
    queue = options.get("task_queue") or registry.queue_of(record)
    route(registry, name, queue)
    is_served = queue in registry.queues or queue in app.queues  # The first is the quick test.
    if not (is_served or spec.behaviour.remote):
        raise UnknownNameError(
            f"No worker of this app serves the queue {queue!r}, so {name} would wait for ever. "
            f"{suggest(queue, app.queues) or 'List it in the queues setting.'}"
        )
    own = opt.sdk_options(options)
    declared = opt.sdk_options(record.options)
    cleared = [each for each in StoredOptions.of(declared).given() if own.get(each) is None]
    cleared += ["on_failure"] * ("on_failure" in spec.overrides)
    plan = JobPlan(
        StoredOptions.of({key: value for key, value in own.items() if value != declared.get(key)}),
        rules_of(spec, arguments),
        cleared=tuple(cleared),
        on_failure=_own_on_failure(registry, spec),
        **timing_of(name, options),
    )
    start = start_options(name, queue if is_served else registry.home_queue, options)
    if aliases := spec.behaviour.aliases:
        start["memo"] = start.get("memo", {}) | {names.ALIAS + each: True for each in aliases}
    return plan.with_terms(options, now), start


def new_id(name: str) -> str:
    return f"{name}-{uuid.uuid4().hex}"


def start_options(name: str, queue: str, options: Options) -> Options:
    id = new_id(name) if options.get("id") is None else options["id"]
    check_id(id)
    start = {"id": id, "task_queue": features_queue(queue), "id_conflict_policy": _USE_EXISTING}
    if memo := options.get("memo"):
        start["memo"] = dict(memo)
    return start | {name: options[name] for name in _OF_THE_RUN if options.get(name)}


def _own_on_failure(registry: Registry, spec: ActivitySpec) -> FailureCall | None:
    if why := why_it_cannot_follow(registry, own := spec.overrides.get("on_failure")):
        raise TypeError(f"{spec.name}: on_failure {why}")
    return call_of(registry, own)


def timing_of(name: str, options: Options) -> Options:
    names = ("start_delay", "start_at", "debounce", "max_wait")
    given = {each: options[each] for each in names if options.get(each) is not None}
    if len(given.keys() - {"max_wait"}) > 1:
        raise TypeError(f"{name}: give only one of start_delay, start_at and debounce.")
    for option in (*given, *["expires"] * bool(options.get("expires"))):
        time = options[option]
        if (time - datetime.now(UTC) if isinstance(time, datetime) else time) > _LONGEST_WAIT:
            raise ValueError(f"{name}: {option} is more than 100 years away.")
    if "debounce" in given and options.get("id") is None:
        raise TypeError(f"{name}: debounce needs an id, which says what calls belong together.")
    if "max_wait" in given and "debounce" not in given:
        raise TypeError(f"{name}: max_wait goes with debounce.")
    return given
