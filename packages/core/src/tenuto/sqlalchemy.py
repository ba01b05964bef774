"""Tenuto's tables, and a transactional activity's session, for SQLAlchemy."""

from typing import Any

from tenuto._extras import require

require("sqlalchemy", extra="sqlalchemy")

import sqlalchemy as sa

from tenuto._database.alchemy import activity_session
from tenuto._errors import TenutoError

__all__ = ["current_session", "metadata"]

metadata = sa.MetaData()
"""For `create_all` and Alembic. docs/guarantees.md explains the columns."""

sa.Table(
    "tenuto_outbox",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("format", sa.SmallInteger, nullable=False),
    sa.Column("namespace", sa.String(255), nullable=False),
    sa.Column("workflow_id", sa.String(1000), nullable=False),
    sa.Column("kind", sa.String(20), nullable=False),
    sa.Column("request", sa.LargeBinary, nullable=False),
    sa.Column("checksum", sa.BigInteger, nullable=False),
    sa.Column("state", sa.String(10), nullable=False),
    sa.Column("run_id", sa.String(64), nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("due_ms", sa.BigInteger, nullable=False),
    sa.Column("lease", sa.String(32), nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("created_ms", sa.BigInteger, nullable=False),
    sa.Index("tenuto_outbox_order", "workflow_id", "id"),
    sqlite_autoincrement=True,
)

sa.Table(
    "tenuto_result",
    metadata,
    sa.Column("id", sa.String(36), primary_key=True),
    sa.Column("format", sa.SmallInteger, nullable=False),
    sa.Column("namespace", sa.String(255), nullable=False),
    sa.Column("workflow_id", sa.String(1000), nullable=False),
    sa.Column("activity_id", sa.String(1000), nullable=False),
    sa.Column("run_id", sa.String(64), nullable=False),
    sa.Column("payload", sa.LargeBinary),
    sa.Column("created_ms", sa.BigInteger, nullable=False),
    sa.Index("tenuto_result_run", "run_id"),
)


def current_session() -> Any:
    """In a transactional activity: its `Session` or, in an `async def` one, `AsyncSession`."""
    if (session := activity_session.get()) is None:
        raise TenutoError("current_session() works only in a transactional=True activity.")
    return session
