"""Tenuto for Django. Add "tenuto_django" to INSTALLED_APPS."""

from tenuto import ext

ext.require("django", extra="django")

from tenuto_django._temporal import temporal

__all__ = ["temporal"]
