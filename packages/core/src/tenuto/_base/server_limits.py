"""The server's limits on what one run may have pending."""

USUAL_LIMIT = 2000


def limit_passed(what: str) -> str:
    advice = "Start fewer at a time."
    if what == "activities":
        advice = "Run them with `activity.map(items, concurrency=...)`, and not all at once."
    return f"The run hit the server's limit, usually {USUAL_LIMIT:,}, on pending {what}. {advice}"
