"""The report on whatever has an id: a run, a standalone activity or a kept failure."""

from contextlib import aclosing

from tenuto._app.application import Application
from tenuto._base.errors import WorkflowNotFoundError
from tenuto._features.jobs import kept
from tenuto._inspection import standalone
from tenuto._inspection.reports import Report, report, report_of_kept


async def report_of_any(app: Application, id: str, run_id: str | None) -> Report:
    try:
        return await report(app, id, run_id)
    except WorkflowNotFoundError:
        if found := await standalone.find(app.connection.client, id, run_id):
            return await standalone.report(app, found)
        async with aclosing(kept.all_of(app.connection.client, id)) as jobs:
            async for job in jobs:
                if run_id in (None, job.run_id):
                    return await report_of_kept(app, job)
        raise
