import asyncio

from temporalio import workflow
from temporalio.exceptions import ActivityError

import tenuto
from media.activities import WIDTHS, discard, download, make_public, redo, resize

AT_ONCE = 4


@workflow.defn
class Process:
    """Makes five sizes of a picture, and publishes them once a person approves."""

    def __init__(self) -> None:
        self.done: list[int] = []
        self.is_resized = False
        self.is_approved = False

    @workflow.run
    async def run(self, picture: str, is_large: bool) -> list[int]:
        while len(self.done) < len(WIDTHS):
            try:
                async with tenuto.same_worker("media-large" if is_large else "media"):
                    await self.resize_the_rest(picture)
            except tenuto.WorkerLostError:
                workflow.logger.warning("Going on with %s on another worker", picture)
        self.is_resized = True
        await workflow.wait_condition(lambda: self.is_approved)
        await make_public.execute(picture)
        return self.done

    @workflow.signal
    def approve(self) -> None:
        self.is_approved = True

    @workflow.query
    def progress(self) -> int:
        """In per cent. The clean-up counts as a step."""
        return 100 * (len(self.done) + self.is_resized) // (len(WIDTHS) + 1)

    async def resize_the_rest(self, picture: str) -> None:
        path = await download.execute(picture)
        try:
            for width in WIDTHS[len(self.done) :]:
                await resize.execute(picture, path, width)
                self.done.append(width)
        except ActivityError:
            await discard.execute(path)
            raise
        await discard.execute(path)


@workflow.defn
class Batch:
    """Makes the sizes of many pictures again, a few at a time."""

    def __init__(self) -> None:
        self.finished = 0

    @workflow.run
    async def run(self, pictures: list[str]) -> int:
        turns = asyncio.Semaphore(AT_ONCE)

        async def in_turn(picture: str) -> None:
            async with turns:
                await redo.execute(picture)
                self.finished += 1

        # With nothing to undo, a saga still waits for the running steps to stop.
        async with tenuto.Saga():
            await asyncio.gather(*map(in_turn, pictures))
        return self.finished

    @workflow.query
    def progress(self) -> int:
        return self.finished
