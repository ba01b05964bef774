"""Making the activities that plugins register into activities like the app's own."""

from collections.abc import Callable, Sequence

from temporalio.plugin import SimplePlugin
from temporalio.worker import WorkerConfig

from tenuto._base.generics import Function
from tenuto._definitions.records import ActivityRecord
from tenuto._worker.runner import ActivityRunner, Runners


class AdoptingPlugin(SimplePlugin):
    """A plugin to run last. Each activity that is not `known` gets a runner in `runners`."""

    def __init__(
        self,
        known: Sequence[Function],
        runners: Runners,
        make_runner: Callable[[ActivityRecord], ActivityRunner],
    ) -> None:
        super().__init__("tenuto.activities")
        self._known, self._runners, self._make_runner = known, runners, make_runner

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        given = list(config.get("activities", ()))
        config["activities"] = [*map(self._adopt, given)]
        if config["activities"] != given:  # The app itself may have none on this queue.
            config["no_remote_activities"] = False
        return config

    def _adopt(self, function: Function) -> Function:
        if function in self._known or (record := ActivityRecord.of(function)) is None:
            return function
        self._runners[record.name] = runner = self._make_runner(record)
        return runner.for_sdk()
