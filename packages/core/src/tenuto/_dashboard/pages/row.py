"""A few workflows in brief, for a page of the app's own."""

from collections.abc import Iterable

from tenuto._base.errors import TenutoError, WorkflowNotFoundError
from tenuto._dashboard.pages import outbox
from tenuto._dashboard.visits import View, Visit


def show(visit: Visit, ids: Iterable[str]) -> View:
    runs, requests, problem = [], [], None
    for id in ids:
        requests += outbox.unsent(visit, id)[0]
        try:
            if not problem:
                runs.append(visit.inspector.summary(id, diagnosing=True))
        except WorkflowNotFoundError:
            continue
        except TenutoError as error:
            problem = str(error)
    return View("row", "", {"runs": runs, "unsent": requests, "outage": problem})
