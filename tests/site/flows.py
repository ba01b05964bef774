"""Definitions that the outbox's tests run on every store."""

from temporalio import workflow

import tenuto
from tests.site.gates import is_lingering, may_go_on


@workflow.defn
class Inbox:
    def __init__(self):
        self.heard = []
        self.command = None

    @workflow.run
    async def run(self, earlier: list[str]) -> list[str]:
        self.heard[:0] = earlier
        await workflow.wait_condition(lambda: self.command)
        if self.command == "roll":
            workflow.continue_as_new(self.heard)
        return self.heard

    @workflow.signal
    def hear(self, word: str) -> None:
        self.heard.append(word)

    @workflow.signal
    def do(self, command: str) -> None:
        self.command = command

    @workflow.signal
    async def linger(self) -> None:
        await keep_the_task_open.execute_local()

    @workflow.query
    def context(self) -> dict:
        return dict(tenuto.current_context())


@tenuto.activity(start_to_close_timeout=10)
def double(number: int) -> int:
    return 2 * number


@tenuto.activity(start_to_close_timeout=60)
def keep_the_task_open() -> None:
    is_lingering.set()
    may_go_on.wait(60)
