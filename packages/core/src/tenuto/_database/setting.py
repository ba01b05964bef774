"""The `database` setting. SQLAlchemy is imported only if there is one."""

from collections.abc import Mapping
from typing import Any

from tenuto._base.extras import require
from tenuto._base.settings.fields import import_setting
from tenuto._database.stores import Databases


def sqlalchemy_databases(
    database: object, scoped_session: object = None, binds: Mapping[Any, Any] | None = None
) -> Databases:
    """The databases of a SQLAlchemy engine or session factory, or of its dotted path.

    `scoped_session` is the app's global session, if any, for the outbox and transactional
    activities. `binds` has the app's engines by the keys that `other_databases` may name.
    """
    require("sqlalchemy", extra="sqlalchemy")
    from tenuto._database.alchemy import AlchemyDatabases

    return AlchemyDatabases(import_setting(database, "database"), scoped_session, binds or {})
