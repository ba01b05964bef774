"""The queues that a worker serves beside each of the app's. Histories hold these names."""

MARK = "@tenuto-"


def features_queue(queue: str) -> str:
    """The queue for Tenuto's own workflows, since other services may poll the app's."""
    return f"{apps_queue(queue)}{MARK}jobs"


def lines_queue(queue: str) -> str:
    """The queue for semaphores and rates, which all of an app's workers poll."""
    return f"{queue}{MARK}semaphores"


def rate_queue(queue: str, activity: str) -> str:
    """A rate-limited activity's own queue, since the server limits only whole queues."""
    return f"{queue}{MARK}rate-{activity}"


def pause_queue(queue: str, activity: str) -> str:
    """The queue whose mark says whether an activity is paused. No task ever goes there."""
    return f"{queue}{MARK}pause-{activity}"


def failures_queue(queue: str, activity: str) -> str:
    """The queue of an activity's kept failures, which nothing polls."""
    return f"{queue}{MARK}failed-{activity}"


def actions_queue(queue: str) -> str:
    """The queue of the dashboard's log, which nothing polls."""
    return f"{queue}{MARK}actions"


def apps_queue(queue: str) -> str:
    return queue.partition(MARK)[0]


def in_words(queue: str) -> str:
    own, _, rest = queue.partition(MARK)
    if rest == "jobs":
        return f"{own!r} for its jobs"
    return f"{own!r} for {rest.removeprefix('rate-')}" if rest.startswith("rate-") else repr(queue)
