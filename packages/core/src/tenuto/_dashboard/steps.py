"""The steps of an action: asking whether the user is sure, and going through many in slices."""

from collections.abc import Callable, Sequence

from tenuto._base.errors import TenutoError
from tenuto._base.plurals import counted
from tenuto._dashboard.visits import Note, View, Visit
from tenuto._inspection.sweeps import Slice, Sweep

_MOST_REASONS = 3
_LONGEST_REASON = 300


def question(visit: Visit, verb: str, warning: str, subjects: Sequence[str] = ()) -> View:
    """The page that posts the same form again, with `sure`."""
    context = {"verb": verb, "warning": warning, "subjects": subjects}
    return View("confirm", "Are you sure?", context | {"fields": _fields(visit)})


def go_through(visit: Visit, sweep: Sweep, title: str, log: Callable[[str], None]) -> View | int:
    """Do a slice. Returns the page that asks for the next, or at the end how many have changed.

    `log` gets the runs that this slice has changed, as in "3 runs".
    """
    total = _number(visit, "total") or visit.run(sweep.count())
    done = Slice()
    try:
        visit.run(sweep.go_on(visit.posted("next"), done))
    finally:
        if done.changed:
            log(counted(done.changed, "run"))
    changed, refused = _number(visit, "changed") + done.changed, _number(visit, "refused")
    reasons = [*(visit.form or {}).get("reason", ()), *done.refusals]
    refused += len(done.refusals)
    if not done.next_page:
        note_refusals(visit, refused, reasons)
        return changed
    state = {"next": done.next_page, "total": total, "changed": changed, "refused": refused}
    fields = [each for each in _fields(visit) if each[0] not in (*state, "reason")]
    fields += [(name, str(value)) for name, value in state.items()]
    fields += [("reason", each) for each in reasons[:_MOST_REASONS]]
    return View("progress", title, {"fields": fields, "done": changed + refused, "total": total})


def note_refusals(visit: Visit, count: int, reasons: Sequence[str]) -> None:
    """One message, however many there were."""
    shown = " ".join(each[:_LONGEST_REASON] for each in reasons[:_MOST_REASONS])
    if count:
        heading = f"{count:,} were left as they were. " * (count > 1)
        visit.notes.append(Note(heading + shown + " …" * (count > _MOST_REASONS), is_error=True))


def _fields(visit: Visit) -> list[tuple[str, str]]:
    form = visit.form or {}
    return [(name, value) for name in form for value in form[name] if name != visit.token[0]]


def _number(visit: Visit, name: str) -> int:
    try:
        return int(visit.posted(name) or 0)
    except ValueError:
        raise TenutoError("The form is damaged, so nothing more was done.") from None
