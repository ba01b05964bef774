"""The test kit. pytest users need only the `temporal_env` fixture; see docs/testing.md."""

from typing import TYPE_CHECKING
from unittest import TestCase

from tenuto._temporal import Temporal
from tenuto._testing.environment import Started, TemporalEnv
from tenuto._testing.scene import ActivityTimeout

__all__ = ["ActivityTimeout", "Started", "TemporalEnv", "TemporalTestMixin"]

if TYPE_CHECKING:
    _Base = TestCase
else:
    _Base = object


class TemporalTestMixin(_Base):
    """Gives a `TestCase` its `self.temporal_env`. List it first among the bases."""

    temporal_env: TemporalEnv

    def temporal_app(self) -> Temporal | None:
        """Outside of Django, override this to return the app's `Temporal`."""
        return None

    def setUp(self) -> None:
        super().setUp()
        self.temporal_env = self.enterContext(TemporalEnv(self.temporal_app()))
