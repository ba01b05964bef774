"""Tenuto for Flask."""

from tenuto import ext

ext.require("flask", extra="flask")

from tenuto_flask._temporal import Temporal

__all__ = ["Temporal"]
