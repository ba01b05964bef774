"""Tenuto's tables, and a transactional activity's session, for SQLAlchemy."""

from typing import Any

from tenuto._base.extras import require

require("sqlalchemy", extra="sqlalchemy")

import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.orm import Session

from tenuto._base.errors import TenutoError
from tenuto._database.alchemy_sessions import activity_session, lent_session

__all__ = ["add_tables", "callers_session", "current_session", "metadata"]

metadata = sa.MetaData()
"""Tenuto's tables, for `create_all` and Alembic. docs/formats.md explains the columns."""

# MySQL keeps users' text as bytes, which no collation folds and any index can hold.
_MYSQL = ("mysql", "mariadb")
_NAMESPACE = sa.String(255).with_variant(sa.VARBINARY(1000), *_MYSQL)
_ID = sa.String(1000).with_variant(sa.VARBINARY(1000), *_MYSQL)
_TEXT = sa.Text().with_variant(sa.BLOB(), *_MYSQL)
_BYTES = sa.LargeBinary().with_variant(mysql.LONGBLOB(), *_MYSQL)

sa.Table(
    "tenuto_outbox",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("format", sa.SmallInteger, nullable=False),
    sa.Column("namespace", _NAMESPACE, nullable=False),
    sa.Column("workflow_id", _ID, nullable=False),
    sa.Column("kind", sa.String(20), nullable=False),
    sa.Column("request", _BYTES, nullable=False),
    sa.Column("checksum", sa.BigInteger, nullable=False),
    sa.Column("state", sa.String(10), nullable=False),
    sa.Column("run_id", sa.String(64), nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("due_ms", sa.BigInteger, nullable=False),
    sa.Column("lease", sa.String(32), nullable=False),
    sa.Column("reason", _TEXT, nullable=False),
    sa.Column("created_ms", sa.BigInteger, nullable=False),
    sa.Index("tenuto_outbox_order", "workflow_id", "id"),
    sqlite_autoincrement=True,
    mysql_engine="InnoDB",
    mariadb_engine="InnoDB",
)

sa.Table(
    "tenuto_result",
    metadata,
    sa.Column("id", sa.String(36), primary_key=True),
    sa.Column("format", sa.SmallInteger, nullable=False),
    sa.Column("namespace", _NAMESPACE, nullable=False),
    sa.Column("workflow_id", _ID, nullable=False),
    sa.Column("activity_id", _ID, nullable=False),
    sa.Column("run_id", sa.String(64), nullable=False),
    sa.Column("payload", _BYTES),
    sa.Column("created_ms", sa.BigInteger, nullable=False),
    sa.Index("tenuto_result_run", "run_id"),
    mysql_engine="InnoDB",
    mariadb_engine="InnoDB",
)


def add_tables(target: sa.MetaData) -> None:
    """Add Tenuto's tables to the app's metadata, so that its migrations create and keep them."""
    for name, table in metadata.tables.items():
        if name not in target.tables:
            # Tenuto's SQL names no schema, so the tables must be in the default one.
            own, target.schema = target.schema, None
            table.to_metadata(target)
            target.schema = own


def current_session() -> Any:
    """In a transactional activity: its `Session` or, in an `async def` one, `AsyncSession`."""
    if (session := activity_session.get()) is None:
        raise TenutoError("current_session() works only in a transactional=True activity.")
    return session


def callers_session() -> Session | None:
    """In `Hooks.enqueued`: the session whose commit will send the job, or None if there is none.

    For an `AsyncSession` it is the blocking one inside, which works here without `await`.
    """
    return lent_session.get()
