"""The values that a web request passes on, as a framework's extension supplies them."""

import re
import uuid

_HARMLESS_ID = re.compile(r"[A-Za-z0-9._:=/+@-]{1,128}")


class RequestValues:
    """What a request passes on to the work that it starts. Subclass it to find the user.

    The values are read only when work starts, since finding the user adds `Vary: Cookie`.
    """

    has_failed = False
    """Set to True once the response has an error status, so a rollback counts as intended."""

    def __init__(self, request_id_header: str | None) -> None:
        self.request_id = (
            request_id_header
            if request_id_header and _HARMLESS_ID.fullmatch(request_id_header)
            else uuid.uuid4().hex
        )

    def user_id(self) -> object:
        """The signed-in user's id, or None."""
        return None

    def read(self) -> dict[str, object]:
        """Return the request's context values, from blocking code."""
        return self.values(self.user_id())

    async def aread(self) -> dict[str, object]:
        """`read` for async code. Override it if finding the user would block."""
        return self.read()

    def values(self, user_id: object) -> dict[str, object]:
        """The request's id and its user's. Extend it to pass on more."""
        values: dict[str, object] = {"request_id": self.request_id}
        if user_id is not None:
            values["user_id"] = user_id if isinstance(user_id, int) else str(user_id)
        return values
