"""The transaction for a client's call that has met uncommitted writes."""

from collections.abc import Callable
from typing import Any

from tenuto._app.application import Application, InNamespace
from tenuto._base.errors import TenutoError
from tenuto._client.bridge import afterwards
from tenuto._database.open_writes import refuse_amid_writes, uncommitted_writes
from tenuto._database.stores import Databases, Transaction, Within, beside_the_orm
from tenuto._features.jobs.starts import JobStart


def transaction_with_writes(app: Application, call: str) -> Within | None:
    using = holder_of_writes(app, call)
    return _joined(app.require_databases(), *using) if using else None


def tell_hooks(job: JobStart, call: str) -> None:
    """Run `Hooks.enqueued` for a client's blocking call, before that call begins its loop."""
    if job.is_heard:
        using = holder_of_writes(job.app, call)
        job.tell_hooks(job.app.require_databases().join(*using) if using else None)


async def atell_hooks(job: JobStart, call: str) -> None:
    if job.is_heard and (using := holder_of_writes(job.app, call)):
        await job.app.require_databases().ajoin(*using)(job.tell_hooks)
    elif job.is_heard:
        await beside_the_orm(job.app.databases, job.tell_hooks)


def holder_of_writes(app: Application, call: str) -> tuple[object, str | None] | None:
    """Return None if the caller has no uncommitted writes. Raise if the outbox can't join them."""
    if not (writes := uncommitted_writes()):
        return None
    if app.databases is None:
        raise TenutoError(
            f"{call} would reach Temporal before this transaction has committed its writes, and a "
            "rollback wouldn't undo it. Give the database setting the app's engine, so that it "
            "goes through the outbox(). Or make it after the commit, or in "
            "`with tenuto.send_now():`."
        )
    for using in filter(None, map(app.databases.holding, writes)):
        if not isinstance(app, InNamespace):  # No relay would send another namespace's rows.
            return using
    refuse_amid_writes(call)
    return None


def _joined(databases: Databases, session: object, using: str | None) -> Within:
    """A blocking call's rows are written once that call has left its loop."""
    if (later := afterwards.get()) is None:
        return databases.ajoin(session, using)

    async def put_off(work: Callable[[Transaction], Any], /) -> Any:
        later.append(lambda: work(databases.join(session, using)))

    return put_off
