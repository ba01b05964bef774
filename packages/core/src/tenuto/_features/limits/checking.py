"""What `check` says of rates and fairness keys."""

from collections.abc import Iterator

from tenuto._app.application import Application
from tenuto._base.problems import Problem
from tenuto._definitions.records import ActivityRecord
from tenuto._definitions.references import references
from tenuto._definitions.registry import Registry
from tenuto._worker.checks.server import FAIRNESS_FLAGS


def check_local_calls(registry: Registry) -> Iterator[Problem]:
    for module in registry.workflow_modules:
        for call in (each for each in references(module) if each.is_local):
            record = ActivityRecord.of(call.target) if callable(call.target) else None
            if record and record.behaviour.has_rate:
                yield Problem(
                    "E015",
                    f"{module.__name__}, line {call.line}, runs {record.where} as a local "
                    "activity, where its rate limit can't apply.",
                )


def check_fairness(app: Application) -> Iterator[Problem]:
    per_key = [each for each in app.registry.activities if each.behaviour.rate_limit_per_key]
    if app.settings.fairness_key or per_key:
        yield Problem(
            "W009",
            f"Fairness keys need the server's dynamic config {' and '.join(FAIRNESS_FLAGS)}. "
            "A server doesn't tell whether it has them. Without them it ignores fairness_key and "
            "rate_limit_per_key, and hands out work in the order of its arrival.",
        )
