"""A response in no framework's terms."""

from dataclasses import dataclass, field
from typing import Any, Self

from tenuto._payloads.writing import write_json


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def json(cls, status: int, content: Any, headers: dict[str, str] | None = None) -> Self:
        return cls(
            status, write_json(content), {"Content-Type": "application/json", **(headers or {})}
        )

    @classmethod
    def problem(cls, status: int, detail: str, headers: dict[str, str] | None = None) -> Self:
        return cls.json(status, {"detail": detail}, headers)
