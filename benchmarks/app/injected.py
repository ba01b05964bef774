"""The same, with an injected dependency and the context."""

from dependency_injector import containers, providers
from dependency_injector.wiring import Provide
from temporalio import activity

import tenuto
from benchmarks.app import plain


class Container(containers.DeclarativeContainer):
    increment = providers.ThreadSafeSingleton(int, 1)


container = Container()


@tenuto.activity(start_to_close_timeout=120)
def step(number: int, increment: int = Provide[Container.increment]) -> int:
    return number + increment * bool(tenuto.current_context())


@activity.defn
async def query(number: int) -> None:
    await plain.query(number)
