"""Who did what, to one workflow or job, or on one of the other pages."""

from contextlib import suppress
from typing import get_args

from tenuto._base.errors import TenutoError
from tenuto._dashboard.visits import Section, View, Visit
from tenuto._inspection.journal import Action

_MOST = 1000
_LATEST = 10
_SECTIONS: dict[str, Section] = {each: each for each in get_args(Section)}


def show(visit: Visit) -> View:
    id, section = visit.asked("id"), _SECTIONS.get(visit.asked("section"))
    if section and visit.may("view", section):
        return View("log", "Who did what", {"actions": visit.actions(section, None, _MOST)})
    return View("log", f"Who did what to {id}", {"id": id, "actions": actions_on(visit, id, _MOST)})


def actions_on(visit: Visit, id: str, most: int) -> list[Action]:
    """What was done to a run's id, and to its requests in the outbox."""
    found = [*visit.actions("workflow", id, most), *visit.actions("outboxrequest", id, most)]
    return sorted(found, key=lambda each: each.time, reverse=True)[:most]


def latest_in(visit: Visit, section: Section) -> list[Action]:
    with suppress(TenutoError):  # The outbox's page must work in an outage.
        return visit.actions(section, None, _LATEST)
    return []
