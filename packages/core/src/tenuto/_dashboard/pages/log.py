"""Who did what, to one workflow or job, or to anything."""

from contextlib import suppress
from typing import get_args

from tenuto._base.errors import TenutoError
from tenuto._dashboard.visits import Section, View, Visit
from tenuto._inspection.journal import Action

_MOST = 1000
_LATEST = 10


def show(visit: Visit) -> View:
    if id := visit.asked("id"):
        actions = actions_on(visit, id, _MOST)
        return View("log", f"Who did what to {id}", {"id": id, "actions": actions})
    sections = [each for each in get_args(Section) if visit.may("view", each)]
    return View("log", "Who did what", {"actions": _latest(visit, sections, None, _MOST)})


def actions_on(visit: Visit, id: str, most: int) -> list[Action]:
    """What was done to a run's id, and to its requests in the outbox."""
    return _latest(visit, ["workflow", "outboxrequest"], id, most)


def latest_in(visit: Visit, section: Section) -> list[Action]:
    with suppress(TenutoError):  # The outbox's page must work in an outage.
        return visit.actions(section, None, _LATEST)
    return []


def _latest(visit: Visit, sections: list[Section], id: str | None, most: int) -> list[Action]:
    found = [action for each in sections for action in visit.actions(each, id, most)]
    return sorted(found, key=lambda each: each.time, reverse=True)[:most]
