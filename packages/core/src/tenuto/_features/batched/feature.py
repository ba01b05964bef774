from tenuto._app.application import Application
from tenuto._base.generics import Function
from tenuto._features.batched.endings import ending_activities
from tenuto._features.batched.running import batch_activity
from tenuto._features.batched.workflow import batch_class
from tenuto._features.jobs.hooks import hooks_with
from tenuto._features.jobs.names import RUN_BATCH
from tenuto._worker.feature import Feature, Host


class Batches(Feature):
    wrapping_activities = (RUN_BATCH,)

    def workflows(self, app: Application) -> list[type]:
        has_hooks = bool(hooks_with("ended", app))
        return [
            batch_class(str(each.name), str(each.present_name), has_hooks=has_hooks)
            for each in app.registry.declared.values()
        ]

    def activities(self, host: Host) -> list[Function]:
        if host.runs_the_app:
            return [batch_activity(host)]
        return ending_activities(host.workers.app, host.threads)
