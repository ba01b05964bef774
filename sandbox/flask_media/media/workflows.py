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
        self.is_approved = False

    @workflow.run
    async def run(self, picture: str, is_large: bool) -> list[int]:
        while len(self.done) < len(WIDTHS):
            try:
                async with tenuto.same_worker("media-large" if is_large else "media"):
                    await self.resize_the_rest(picture)
            except tenuto.WorkerLostError:
                workflow.logger.warning("Going on with %s on another worker", picture)
        tenuto.publish("Waiting for approval.")
        await workflow.wait_condition(lambda: self.is_approved)
        await make_public.execute(picture)
        tenuto.publish("It is public.")
        return self.done

    @workflow.signal
    def approve(self) -> None:
        self.is_approved = True

    async def resize_the_rest(self, picture: str) -> None:
        path = await download.execute(picture)
        try:
            for width in WIDTHS[len(self.done) :]:
                await resize.execute(picture, path, width)
                self.done.append(width)
                tenuto.set_progress(len(self.done), len(WIDTHS))
                tenuto.publish(f"Made it {width} pixels wide.")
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
                tenuto.set_progress(self.finished, len(pictures))
                tenuto.publish(f"Resized the picture {picture[:8]}.")

        # With nothing to undo, a saga still waits for the running steps to stop.
        async with tenuto.Saga():
            await asyncio.gather(*map(in_turn, pictures))
        return self.finished
