"""The HTTP response that each extension converts to its framework's."""

from dataclasses import dataclass, field
from typing import Self

from tenuto._payloads.writing import write_strict_json


@dataclass(frozen=True)
class Reply:
    """An HTTP response, independent of any framework."""

    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def json(cls, status: int, content: object, headers: dict[str, str] | None = None) -> Self:
        """A reply whose body is that value, written as a payload would be."""
        return cls(
            status,
            write_strict_json(content),
            {"Content-Type": "application/json", **(headers or {})},
        )

    @classmethod
    def problem(cls, status: int, detail: str, headers: dict[str, str] | None = None) -> Self:
        """A reply whose body is `{"detail": detail}`."""
        return cls.json(status, {"detail": detail}, headers)
