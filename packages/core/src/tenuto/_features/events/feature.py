from tenuto._app.application import Application
from tenuto._base.generics import Function
from tenuto._features.events.live import Live
from tenuto._features.events.log import Log, log_activities
from tenuto._features.events.publisher import Publisher, current_publisher
from tenuto._worker.attempt import Attempt
from tenuto._worker.executors import Proceed
from tenuto._worker.feature import Feature, Host


class Events(Feature):
    run_state = Live

    def workflows(self, app: Application) -> list[type]:
        return [Log]

    def activities(self, host: Host) -> list[Function]:
        return [] if host.runs_the_app else log_activities(host.workers.app.connection.client)

    async def around_attempt(self, app: Application, attempt: Attempt, proceed: Proceed) -> object:
        if current_publisher.get():
            return await proceed()
        current_publisher.set(publisher := Publisher(attempt))
        try:
            result = await proceed()
        except BaseException:
            await publisher.give_up()
            raise
        await publisher.finish(attempt.payload if result is attempt.result else None)
        return result
