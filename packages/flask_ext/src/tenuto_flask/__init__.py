"""Tenuto for Flask."""

from tenuto._extras import require

require("flask", extra="flask")

from tenuto_flask._temporal import Temporal

__all__ = ["Temporal"]
