"""The test kit. pytest users need only the `temporal_env` fixture; see docs/testing.md."""

from typing import TYPE_CHECKING, Any
from unittest import TestCase

from tenuto._api.temporal import Temporal
from tenuto._testing.environment import TemporalEnv
from tenuto._testing.started import Started, started
from tenuto._testing.state import ActivityTimeout

__all__ = ["ActivityTimeout", "Started", "TemporalEnv", "TemporalTestMixin", "started"]

if TYPE_CHECKING:
    _Base = TestCase
else:
    _Base = object


class TemporalTestMixin(_Base):
    """Gives a `TestCase` its `self.temporal_env`, which opens before `setUp`."""

    temporal_env: TemporalEnv

    def temporal_app(self) -> Temporal | None:
        """Outside of Django, override this to return the app's `Temporal`."""
        return None

    def __init_subclass__(cls, **options: Any) -> None:
        # Wrap `setUp`: an override that forgot super() would reach the app's real server.
        super().__init_subclass__(**options)
        if not issubclass(cls, TestCase):  # Another mixin.
            return
        own = vars(cls).get("setUp")

        def set_up(self: TemporalTestMixin) -> None:
            if "temporal_env" not in vars(self):
                self.temporal_env = self.enterContext(TemporalEnv(self.temporal_app()))
            own(self) if own else super(cls, self).setUp()

        cls.setUp = set_up  # type: ignore[assignment,method-assign]
