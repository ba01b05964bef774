"""What `check --connect` says of fairness keys."""

from collections.abc import Iterator

from tenuto._app.application import Application
from tenuto._base.problems import Problem
from tenuto._worker.checks.server import FAIRNESS_FLAGS


def check_fairness(app: Application) -> Iterator[Problem]:
    per_key = [each for each in app.registry.activities if each.behaviour.rate_limit_per_key]
    if app.settings.fairness_key or per_key:
        yield Problem(
            "W009",
            f"Fairness keys need the server's dynamic config {' and '.join(FAIRNESS_FLAGS)}. "
            "A server doesn't tell whether it has them. Without them it ignores fairness_key and "
            "rate_limit_per_key, and hands out work in the order of its arrival.",
        )
