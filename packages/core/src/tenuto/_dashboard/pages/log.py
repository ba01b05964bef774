"""Who did what to one workflow or job."""

from contextlib import suppress

from tenuto._base.errors import TenutoError
from tenuto._dashboard.visits import Section, View, Visit
from tenuto._inspection.journal import Action

_MOST = 1000
_LATEST = 10


def show(visit: Visit) -> View:
    id = visit.asked("id")
    return View("log", f"Who did what to {id}", {"id": id, "actions": actions_on(visit, id, _MOST)})


def actions_on(visit: Visit, id: str, most: int) -> list[Action]:
    """What was done to a run's id, and to its requests in the outbox."""
    found = [*visit.actions("workflow", id, most), *visit.actions("outboxrequest", id, most)]
    return sorted(found, key=lambda each: each.time, reverse=True)[:most]


def latest_in(visit: Visit, section: Section) -> list[Action]:
    with suppress(TenutoError):  # The outbox's page must work in an outage.
        return visit.actions(section, None, _LATEST)
    return []
