"""Compares the attempts that ran with what the stories of jobs were promised."""

import itertools
from collections import defaultdict

from scripts.soak.checker import Finding

# At 30 a minute, three calls span four seconds. A thawed worker may start its one late.
_BURST_SECONDS = 1


def check_jobs(stories, attempts):
    """A job has run as often as its attempts had different idempotency keys."""
    keys, spans = defaultdict(set), defaultdict(list)
    for each in attempts:
        keys[each["number"]].add(each["key"])
        if each["what"] == "end":
            spans[each["number"]].append((each["began"], each["at"]))
    for story in stories:
        yield from story.findings
        for number, allowed in story.runs.items():
            if (ran := len(keys[number])) not in allowed:
                kind = "lost" if ran < min(allowed) else "doubled" if max(allowed) else "orphaned"
                yield Finding(kind, story.id, f"{story.kind}: {number} ran {ran} times")
        for number in [each for each in story.finished if not spans[each]]:
            yield Finding("lost", story.id, f"{story.kind}: {number} never succeeded")
        held = sorted(span for number in story.exclusive for span in spans[number])
        if any(later[0] < earlier[1] for earlier, later in itertools.pairwise(held)):
            yield Finding("over the limit", story.id, f"its attempts ran at {held}")
    starts = sorted(each["at"] for each in attempts if each.get("is_limited"))
    if any(last - first < _BURST_SECONDS for first, last in zip(starts, starts[2:], strict=False)):
        yield Finding("over the limit", "", f"limited calls began at {starts}")
