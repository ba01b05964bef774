import asyncio
from collections.abc import Iterator

from tenuto._app.application import Application
from tenuto._base.errors import ConfigurationError
from tenuto._base.problems import Problem
from tenuto._definitions.records import ActivityRecord
from tenuto._features.transactions.attempts import run_once
from tenuto._features.transactions.call_notes import HEADER, Calls
from tenuto._features.transactions.keys import note_of
from tenuto._features.transactions.late_commits import put_up_fences
from tenuto._worker.attempt import Attempt
from tenuto._worker.executors import Executor, Proceed, on_the_loop
from tenuto._worker.feature import Feature


class Transactions(Feature):
    run_state = Calls

    def check(self, app: Application) -> Iterator[Problem]:
        _ = app.databases
        for record in app.registry.activities:
            try:
                if (behaviour := record.behaviour).transactional:
                    app.require_databases().check_activity(
                        behaviour.using,
                        behaviour.other_databases,
                        is_async=record.declared.is_async,
                    )
            except ConfigurationError as error:
                yield Problem("E011", f"The activity {record.where} is transactional. {error}")

    async def around_attempt(self, app: Application, attempt: Attempt, proceed: Proceed) -> object:
        result = await proceed()
        if attempt.payload is not None and (name := note_of(attempt).name):
            attempt.payload.metadata[HEADER] = name.encode()
        return result

    async def before_scope(self, app: Application, attempt: Attempt) -> None:
        if note_of(attempt).fences and app.databases:
            await on_the_loop(asyncio.to_thread(put_up_fences, app, attempt))

    async def within_scope(
        self,
        app: Application,
        record: ActivityRecord,
        attempt: Attempt,
        executor: Executor,
        proceed: Proceed,
    ) -> object:
        if not record.behaviour.transactional:
            return await proceed()
        return await run_once(app, record, attempt, executor, proceed)
