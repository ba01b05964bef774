"""One sentence on what a run is doing, or how it has ended."""

from collections.abc import Sequence
from datetime import tzinfo

from tenuto._dashboard import wording
from tenuto._dashboard.wording import plainly
from tenuto._inspection.reports import Report
from tenuto._inspection.situations import Situation
from tenuto._inspection.timeline import TURN

_ENDINGS = {
    "completed": "It finished",
    "timed out": "It ran out of time",
    "canceled": "It was cancelled",
    "terminated": "It was terminated",
    "refused": "It was refused",
    "expired": "It expired",
    "continued as new": "It went on as a new run",
}
_SINCE = {"superseded": " It has been run again since.", "discarded": " It has been discarded."}


def headline(
    found: Report, situation: Situation, messages: Sequence[str], zone: tzinfo | None
) -> tuple[str, str]:
    """The sentence, and the error behind it, if any."""
    run, last = found.summary, found.timeline[-1] if found.timeline else None
    if run.closed:
        ending = _ENDINGS.get(situation.state) or _ENDINGS.get(run.status, "It failed")
        failed = [step for step in found.timeline if step.status in ("failed", "timed out")]
        if failed and not run.job and run.status == "failed":
            ending += f" at the step {wording.step_in_words(failed[-1], run.started)[1]}"
        took = f" after {wording.length(found.seconds)}" * bool(found.seconds)
        return f"{ending}{took}.{_SINCE.get(situation.state, '')}", plainly(
            "".join(found.failure[-1:])
        )
    if cause := run.stuck or situation.cause:
        first, _, rest = plainly(cause).partition(". ")
        return f"{first.rstrip('.')}.", rest
    if situation.state == "limited":
        return wording.WAITS["limited"], ""
    waiting = _waiting(found, messages, zone)
    if last and last.status in ("failed", "timed out"):
        ending = wording.state_in_words(last.status)[0].lower()
        return f"{waiting}, since the step {last.name} {ending}.", plainly(last.error)
    return f"{waiting}.", ""


def _waiting(found: Report, messages: Sequence[str], zone: tzinfo | None) -> str:
    for key, holders in found.waits_for.items():
        return (
            f"It waits for its turn at “{key}”, behind {wording.listed(holders, 'and') or 'others'}"
        )
    open_steps = [step for step in found.timeline if step.status in ("pending", "running")]
    if any(step.kind == TURN for step in open_steps):
        return wording.WAITS["in line"].rstrip(".")
    if busy := [step for step in open_steps if step.kind != "timer"]:
        verb = "is running" if busy[0].status == "running" else "waits for"
        kind, name = wording.step_in_words(busy[0], found.summary.started)
        return f"It {verb} the {kind.lower()} {name}" + f", and {len(busy) - 1:,} more" * (
            len(busy) > 1
        )
    message = (
        f"a message such as {wording.listed([f'“{wording.label(m)}”' for m in messages], 'or')}"
    )
    if due := min((step.due for step in open_steps if step.due), default=None):
        return f"It waits until {wording.moment(due, zone)}" + f", or for {message}" * bool(
            messages
        )
    return f"It waits for {message}" if messages else "It is running"
