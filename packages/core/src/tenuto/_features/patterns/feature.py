from temporalio.worker import Worker

from tenuto._base.generics import Function
from tenuto._definitions.registry import Registry
from tenuto._features.patterns.pinning import FIND, hold_queue
from tenuto._features.patterns.private_queues import Holds, finder
from tenuto._worker.feature import Feature, Host

_MOST_OPEN_BLOCKS = 10_000


class Patterns(Feature):
    def activity_queues(self, registry: Registry) -> dict[str, str]:
        queues = set(map(registry.queue_of, registry.activities))
        is_usual = registry.default_queue in queues
        return {FIND: registry.default_queue if is_usual else min(queues, default="")}

    def activities(self, host: Host) -> list[Function]:
        workers, app = host.workers, host.workers.app

        async def open_private_queue(name: str) -> None:
            # Only this process polls it. As part of a build, it would count towards the
            # server's limit of queues for ever.
            options = dict(app.settings.for_queue(host.queue).worker_options)
            options.pop("deployment_config", None)
            await workers.serve_beside(host.queue, name, options)
            holds = Holds()
            holder = Worker(
                app.connection.client,
                task_queue=hold_queue(name),
                activities=[holds.hold, holds.release],
                max_concurrent_activities=_MOST_OPEN_BLOCKS,
            )
            workers.start(holder)

        return [finder(host.queue, open_private_queue)] if host.queue in workers.queues else []
