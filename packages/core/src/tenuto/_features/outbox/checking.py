"""What `check --connect` asks the database."""

import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

from tenuto._app.application import Application
from tenuto._base.errors import ConfigurationError, TenutoError
from tenuto._base.problems import Problem
from tenuto._database.deadlines import connect_with_deadline
from tenuto._database.dialects import Execute
from tenuto._database.stores import Store, dialect_for


def check_tables(app: Application) -> Iterator[Problem]:
    """Report missing tables, with only a warning for an app that shows no use for them."""
    if app.databases is None:
        return
    usings = {r.behaviour.using for r in app.registry.activities if r.behaviour.transactional}
    is_needed = bool(usings) or app.settings.database is not None or _calls_the_outbox(app)
    stores = app.databases.stores()
    wanted = {store.name: store for store in (*stores[:1], *map(app.databases.store, usings))}
    for store in wanted.values():
        try:
            with connect_with_deadline(store) as execute:
                _require_tables(store, execute)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            if not isinstance(error, TenutoError):
                cause = f"The database {store.name!r} can't be read: {cause}"
            yield Problem("E014" if is_needed else "W005", cause)


def _require_tables(store: Store, execute: Execute) -> None:
    for table in ("tenuto_outbox", "tenuto_result"):
        execute(f"SELECT id FROM {table} WHERE 1 = 0", {})
    if dialect_for(store).folds_ids(execute):
        raise ConfigurationError(
            f"Tenuto's tables in the database {store.name!r} have text columns, in which MySQL "
            f"can't keep ids apart. They are unused, so drop both. {store.how_to_create}"
        )


def _calls_the_outbox(app: Application) -> bool:
    packages = {module.__name__.partition(".")[0] for module in app.registry.modules}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in packages and not name.startswith("tenuto"):
            with suppress(OSError, TypeError):
                if re.search(r"\.a?outbox\(", inspect.getsource(module)):
                    return True
    return False
