from tenuto._app.application import Application
from tenuto._base.generics import Function
from tenuto._features.maps.items import BATCH
from tenuto._features.maps.map_batches import batch_activity
from tenuto._features.maps.workflow import MapPart, PinnedMapPart
from tenuto._worker.feature import Feature, Host


class Maps(Feature):
    wrapping_activities = (BATCH,)

    def workflows(self, app: Application) -> list[type]:
        return [MapPart]

    def versioned_workflows(self) -> list[type]:
        return [PinnedMapPart]

    def activities(self, host: Host) -> list[Function]:
        return [batch_activity(host)] if host.runs_the_app else []
