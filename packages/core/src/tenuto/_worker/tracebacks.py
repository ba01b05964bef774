"""An attempt's traceback without the machinery around it."""

from types import TracebackType

_MACHINERY = ("tenuto.", "temporalio.", "asyncio.", "concurrent.", "contextlib.")


def trim_traceback(error: BaseException) -> None:
    """Drop its frames on the way to the app's code. The server keeps only 4 KiB of a failure."""
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    kept: TracebackType | None = None
    has_met_the_app = False
    for entry in reversed(entries):
        is_machinery = f"{entry.tb_frame.f_globals.get('__name__')}.".startswith(_MACHINERY)
        has_met_the_app |= not is_machinery
        if not (is_machinery and has_met_the_app):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = kept
