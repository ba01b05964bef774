"""What `check` finds wrong with the declared schedules."""

from collections import Counter
from collections.abc import Iterator

from tenuto._app.application import Application
from tenuto._base.errors import TenutoError
from tenuto._base.problems import Problem
from tenuto._features.schedules.building import build
from tenuto._features.schedules.declaring import declared_in


def check_schedules(app: Application) -> Iterator[Problem]:
    declarations = declared_in(app.registry)
    for id, count in Counter(each.id for each in declarations).items():
        if count > 1:
            places = " and ".join(each.module for each in declarations if each.id == id)
            yield Problem("E002", f"The schedule {id!r} is declared more than once: {places}.")
    for declared in declarations:
        try:
            build(app, declared)
        except (TenutoError, TypeError, ValueError) as error:
            yield Problem("E012", f"The schedule {declared.id!r} in {declared.module}: {error}")
