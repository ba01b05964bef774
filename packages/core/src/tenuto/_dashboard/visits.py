"""One request to the dashboard, and what a page makes of it."""

from abc import ABC, abstractmethod
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import Literal, NamedTuple, TypeAlias

from tenuto._api.temporal import Temporal
from tenuto._app.rpc_errors import translated
from tenuto._base.generics import T
from tenuto._base.loops import run_blocking
from tenuto._inspection.inspector import Inspector
from tenuto._inspection.journal import Action
from tenuto._inspection.manual_calls import explained

Values: TypeAlias = Mapping[str, Sequence[str]]
Context: TypeAlias = dict[str, object]
Verb: TypeAlias = Literal["view", "change", "delete"]
Section: TypeAlias = Literal["workflow", "job", "schedule", "outboxrequest"]


class Note(NamedTuple):
    """A message on the outcome of an action."""

    text: str
    is_error: bool = False


class Visit(ABC):
    """A request to the dashboard. A frame for the pages, such as Django's admin, subclasses it.

    `form` is None unless it is a POST. `token` is the hidden field that guards a POST against other
    sites, which the frame has checked.
    """

    time_zone: tzinfo | None = UTC
    """The zone in which times are shown and typed. With None, they are local and naive."""

    def __init__(
        self,
        temporal: Temporal,
        query: Values,
        form: Values | None,
        user: str,
        token: tuple[str, str],
    ) -> None:
        self.app, self.inspector = temporal._application, Inspector(temporal)
        self.query, self.form, self.user, self.token = query, form, user, token
        self.notes: list[Note] = []

    @abstractmethod
    def may(self, verb: Verb, section: Section) -> bool:
        """Whether the user has that permission. "delete" is for erasing."""

    @abstractmethod
    def url(self, page: str, query: Mapping[str, object]) -> str:
        """The link to a page, one of `Dashboard.PAGES` or `Dashboard.FILES`."""

    @abstractmethod
    def record(self, section: Section, subject: str, what: str) -> None:
        """Log what the user has done to the thing with that id."""

    @abstractmethod
    def actions(self, section: Section, subject: str | None, most: int) -> list[Action]:
        """The latest entries of the log, on one thing or on all of a section."""

    def asked(self, name: str) -> str:
        """A value of the query string, or ""."""
        return "".join(self.query.get(name, ())[-1:])

    def posted(self, name: str) -> str:
        """A value of the form, or ""."""
        return "".join((self.form or {}).get(name, ())[-1:])

    def run(self, call: Coroutine[object, object, T]) -> T:
        """Wait for a call to the server. Whatever fails raises a `TenutoError`."""
        with explained(), translated(self.app.connection.endpoint):
            return run_blocking(call)

    def report(self, section: Section, subject: str, what: str) -> None:
        """Tell both the user and the log of an action. Arguments stay out of both."""
        self.notes.append(Note(f"“{subject}”: {what}"))
        self.record(section, subject, what)


@dataclass(frozen=True)
class View:
    template: str
    title: str
    context: Context = field(default_factory=dict)


class Redirect(NamedTuple):
    page: str
    query: Mapping[str, object]
