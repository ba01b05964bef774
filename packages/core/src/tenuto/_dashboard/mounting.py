"""The dashboard as a site of its own, for an app with no admin.

Every link is relative, so that it works below any prefix and behind any proxy.
"""

import json
import logging
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote, unquote, urlencode

from pydantic import TypeAdapter, ValidationError

from tenuto._api.temporal import Temporal
from tenuto._base.errors import TenutoError
from tenuto._dashboard import serving
from tenuto._dashboard.visits import Note, Section, Values, Verb, View, Visit
from tenuto._http.replies import Reply
from tenuto._inspection import journal
from tenuto._inspection.journal import Action
from tenuto._payloads.context.values import current_context

logger = logging.getLogger("tenuto.dashboard")
_TOKEN, _NOTES = "tenuto_token", "tenuto_notes"
_LONGEST_COOKIE = 3800
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class DashboardRequest:
    """What a mounted dashboard needs of a request that `authorize` has let in."""

    page: str
    query: Values
    form: Values | None
    """None unless it is a POST."""
    cookies: Mapping[str, str]
    fetch_site: str | None
    """The header `Sec-Fetch-Site`."""
    address: str | None
    may_act: object
    """What the app's `may_act` has returned."""
    user: object
    """What the app's `who` has returned."""


class _Mounted(Visit):
    def __init__(self, temporal: Temporal, request: DashboardRequest, token: str) -> None:
        user = request.user or current_context().get("user_id") or f"someone at {request.address}"
        super().__init__(temporal, request.query, request.form, str(user), (_TOKEN, token))
        self._may_act = request.may_act is True

    def may(self, verb: Verb, section: Section) -> bool:
        return verb == "view" or self._may_act

    def url(self, page: str, query: Mapping[str, object]) -> str:
        return with_query("./" + page.removeprefix("overview"), query)

    def record(self, section: Section, subject: str, what: str) -> None:
        entry, line = (self.user, section, subject, what), "%r did this to the %s %r: %r"
        try:
            action = Action(datetime.now(UTC), self.user, subject, what)
            self.run(journal.write(self.app, section, action))
            logger.info(line, *entry)
        except TenutoError as error:
            logger.warning(f"{line} Only this log has it. %s", *entry, error)

    def actions(self, section: Section, subject: str | None, most: int) -> list[Action]:
        return self.run(journal.read(self.app, section, subject, most))


def with_query(path: str, query: Mapping[str, object]) -> str:
    text = urlencode({name: value for name, value in query.items() if value}, doseq=True)
    return f"{path}?{text}" if text else path


def reply(temporal: Temporal, request: DashboardRequest) -> Reply:
    if request.page in serving.FILES:
        return serving.file(request.page)
    known = request.cookies.get(_TOKEN, "")
    visit = _Mounted(temporal, request, known or secrets.token_urlsafe(32))
    if request.form is not None and _may_be_forged(request, visit):
        return refusal("This form has expired, or is from another site. Reload its page.")
    page = serving.serve(request.page or "overview", visit)
    if page.status == 403:
        return refusal("You may only look.")
    if page.location:
        cookie = _cookie(_NOTES, _packed(visit.notes), "; Max-Age=60")
        return Reply(303, headers=_HEADERS | cookie | {"Location": page.location})
    cookie = {} if known else _cookie(_TOKEN, visit.token[1])
    if known and (packed := request.cookies.get(_NOTES)):
        cookie = _cookie(_NOTES, "", "; Max-Age=0")
        with suppress(ValidationError):
            visit.notes[:0] = TypeAdapter(list[Note]).validate_json(unquote(packed))
    whole = serving.render(View("site", page.title, {"html": page.html}), visit, page=request.page)
    return Reply(200, whole.encode(errors="replace"), _HEADERS | cookie)


def refusal(why: str) -> Reply:
    return Reply(403, why.encode(), _HEADERS | {"Content-Type": "text/plain; charset=utf-8"})


def _may_be_forged(request: DashboardRequest, visit: Visit) -> bool:
    """A sibling domain could set the cookie, but then the browser says that it is not this one."""
    tokens = (each.encode(errors="replace") for each in (visit.posted(_TOKEN), visit.token[1]))
    return not secrets.compare_digest(*tokens) or request.fetch_site not in (None, "same-origin")


def _cookie(name: str, value: str, more: str = "") -> dict[str, str]:
    """With no path, a browser keeps it to the dashboard's prefix."""
    return {"Set-Cookie": f"{name}={value}; HttpOnly; SameSite=Lax{more}"}


def _packed(notes: list[Note], longest: int = 1500) -> str:
    cut = [(text[:longest] + "…" * (len(text) > longest), is_error) for text, is_error in notes]
    packed = quote(json.dumps(cut, ensure_ascii=False), safe="", errors="replace")
    return packed if len(packed) <= _LONGEST_COOKIE else _packed(notes, longest * 2 // 3)
