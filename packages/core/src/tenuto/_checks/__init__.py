"""What is wrong with an app, found before it runs."""

from tenuto._checks.offline import check

__all__ = ["check"]
