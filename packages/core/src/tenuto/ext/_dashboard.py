"""The dashboard, for an extension to mount or to put in a frame of its own."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from tenuto._api.temporal import Temporal
from tenuto._base.errors import ConfigurationError
from tenuto._dashboard import mounting, serving
from tenuto._dashboard.mounting import DashboardRequest
from tenuto._dashboard.pages import row
from tenuto._dashboard.serving import Page
from tenuto._dashboard.visits import View, Visit
from tenuto._http.replies import Reply


class Dashboard:
    """The pages that docs/dashboard.md describes. The calls that make a page block."""

    PAGES: ClassVar[tuple[str, ...]] = (*serving.ROUTES,)
    """The names of the pages. Where the dashboard is mounted, "" is the overview too."""
    FILES: ClassVar[tuple[str, ...]] = (*serving.FILES,)
    """The names of the style sheet and the script."""
    MOST_BYTES: ClassVar[int] = 1024 * 1024
    """The size of the largest form that a view needs to read."""

    @staticmethod
    def require_check(authorize: object) -> None:
        """Raise ConfigurationError unless `authorize`, which guards the pages, is callable."""
        if not callable(authorize):
            raise ConfigurationError(
                "The dashboard shows decrypted data, so it needs `authorize`: "
                "a function that returns True for those who may see it."
            )

    @staticmethod
    def refusal(verdict: object) -> Reply | None:
        """Before all else: the reply that refuses, unless `authorize`'s verdict is True itself."""
        return None if verdict is True else mounting.refusal("Not authorised.")

    @staticmethod
    def reply(temporal: Temporal, request: DashboardRequest) -> Reply:
        """A whole page of a mounted dashboard, a file or a redirect."""
        return mounting.reply(temporal, request)

    @staticmethod
    def page(name: str, visit: Visit) -> Page:
        """The content of a page, for a frame. If the visit is a POST, its action is carried out."""
        return serving.serve(name, visit)

    @staticmethod
    def file(name: str) -> Reply:
        """One of `FILES`, for a frame."""
        return serving.file(name)

    @staticmethod
    def files(visit: Visit) -> str:
        """The HTML that loads `FILES`, for a frame's head."""
        return serving.render(View("files", ""), visit)

    @staticmethod
    def brief(visit: Visit, workflow_ids: Iterable[str]) -> str:
        """HTML with a line on each of those workflows, for a page of the app's own."""
        return serving.render(row.show(visit, workflow_ids), visit)

    @staticmethod
    def link(path: str, query: Mapping[str, object]) -> str:
        """A path with a query string, as `Visit.url` returns."""
        return mounting.with_query(path, query)
