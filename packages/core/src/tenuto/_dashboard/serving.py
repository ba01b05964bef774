"""From a visit to its page: permissions, actions, outages and rendering."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from typing import TYPE_CHECKING, NamedTuple

from tenuto._base.errors import TenutoError
from tenuto._dashboard import looks, steering, wording
from tenuto._dashboard.pages import jobs, log, outbox, overview, run, schedules, work
from tenuto._dashboard.visits import Context, Note, Redirect, Section, View, Visit
from tenuto._http.replies import Reply

if TYPE_CHECKING:
    import jinja2


class _Route(NamedTuple):
    title: str
    section: Section
    show: Callable[[Visit], View]
    act: Callable[[Visit], View | Redirect] | None = None


ROUTES = {
    "overview": _Route("Overview", "workflow", overview.show),
    "jobs": _Route("Jobs", "workflow", jobs.show, jobs.act),
    "work": _Route("Workflows and jobs", "workflow", work.show, work.act),
    "run": _Route("Workflow", "workflow", run.show, run.act),
    "log": _Route("Who did what", "workflow", log.show),
    "schedules": _Route("Schedules", "schedule", schedules.show, schedules.act),
    "outbox": _Route("Outbox", "outboxrequest", outbox.show, outbox.act),
}
FILES = {"dashboard.css": "text/css", "dashboard.js": "text/javascript"}


@dataclass(frozen=True)
class Page:
    """The dashboard's answer to a visit. The frame shows the visit's `notes` with it."""

    status: int
    """200, or 303 for a redirect, or 403 if the user lacks the permission."""
    title: str = ""
    html: str = ""
    location: str = ""


def serve(name: str, visit: Visit) -> Page:
    route = ROUTES[name]
    if not visit.may("view", route.section):
        return Page(403)
    if visit.form is None:
        try:
            outcome: View | Redirect = route.show(visit)
        except TenutoError as error:
            outcome = View("problem", visit.asked("id") or route.title, {"problem": str(error)})
    elif route.act and visit.may("change", route.section):
        try:
            outcome = route.act(visit)
        except TenutoError as error:
            visit.notes.append(Note(str(error), is_error=True))
            outcome = Redirect(name, visit.query)
        if isinstance(outcome, Redirect):
            looks.forget(visit.app)
    else:
        return Page(403)
    if isinstance(outcome, Redirect):
        return Page(303, location=visit.url(*outcome))
    return Page(200, outcome.title, render(outcome, visit, page=name, section=route.section))


def render(view: View, visit: Visit, *, page: str = "", section: Section = "workflow") -> str:
    def url(to: str, within: Context | None = None, **query: object) -> str:
        return visit.url(to, {**(within or {}), **query})

    shared = {"visit": visit, "url": url, "page": page}
    shared["may_act"] = visit.may("change", section)
    template = _templates().get_template(f"{view.template}.html")
    return template.render(shared | {"title": view.title} | view.context)


def file(name: str) -> Reply:
    """A file's link has its digest, so a browser may keep it."""
    kind, keeping = f"{FILES[name]}; charset=utf-8", "private, max-age=31536000"
    return Reply(200, _content(name), {"Content-Type": kind, "Cache-Control": keeping})


def _digest(name: str) -> str:
    return hashlib.sha256(_content(name)).hexdigest()[:12]


@functools.cache
def _content(name: str) -> bytes:
    return resources.files(__package__).joinpath("static", name).read_bytes()


@functools.cache
def _templates() -> "jinja2.Environment":
    import jinja2  # Most processes never show a page.

    loader = jinja2.PackageLoader(__package__)
    made = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    made.globals |= {"words": wording, "changes": steering.CHANGES, "digest": _digest}
    made.filters |= {"plainly": wording.plainly, "number": "{:,}".format}
    return made
