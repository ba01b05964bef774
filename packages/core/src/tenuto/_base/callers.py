"""Where in the app a call was made."""

import sys


def call_site() -> str:
    """The file and line of the innermost frame that is neither Tenuto's nor its event loop's."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("tenuto.", "tenuto_", "asyncio.")
    ):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}"
