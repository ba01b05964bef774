"""The filters and the paging that a page's query string holds."""

from tenuto._dashboard import wording
from tenuto._dashboard.visits import Context, Visit
from tenuto._inspection.searching import Search

_MOST_PAGES_BACK = 8


def context_of(visit: Visit) -> dict[str, str]:
    values = {
        key: visit.asked(f"context.{key}").strip() for key in visit.app.settings.searchable_context
    }
    return {key: value for key, value in values.items() if value}


def search_of(visit: Visit) -> Search:
    status, names = visit.asked("status"), visit.inspector.attribute_names()
    return Search(
        visit.app,
        id_prefix=visit.asked("q").strip(),
        status=status if status in wording.STATUSES else "",
        type=visit.asked("type"),
        cause=visit.asked("cause") if status == "Failed" else "",
        attributes={name: visit.asked(f"attribute.{name}").strip() for name in names},
        context=context_of(visit),
    )


def in_words(search: Search) -> str:
    """The filters, to follow a word such as "jobs"."""
    parts = [f"of the type “{wording.type_in_words(search.type)}”"] * (
        search.type not in ("", "job:")
    )
    parts += [f"whose id begins with “{search.id_prefix}”"] * bool(search.id_prefix)
    values = {**search.attributes, **search.context}
    parts += [f"with the {name} “{value}”" for name, value in values.items() if value]
    return "".join(f" {each}" for each in parts + ["with the chosen cause"] * bool(search.cause))


def without_values(search: Search) -> str:
    """The filters for the log, which must not name a customer who may be erased."""
    values = {"id": search.id_prefix, "cause": search.cause, **search.attributes, **search.context}
    names = ", ".join(name for name, value in values.items() if value)
    return names and f", chosen by {names}"


def paging(visit: Visit, next_page: str) -> Context:
    """The queries of the other pages. The server pages only forward, so they keep the way back."""
    page, back = visit.asked("page"), [*visit.query.get("back", ())]

    def to(other: str, earlier: list[str]) -> Context:
        return {**visit.query, "page": other, "back": earlier[-_MOST_PAGES_BACK:]}

    links = {"First page": to("", [])} if page else {}
    links |= {"Previous page": to(back[-1], back[:-1])} if back else {}
    links |= {"Next page": to(next_page, [*back, page])} if next_page else {}
    return {"other_pages": links, "has_more": bool(next_page)}
