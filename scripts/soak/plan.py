"""What a seed asks of the app: for each workflow id, a story of transactions."""

import itertools
import random
from dataclasses import dataclass, field

# What a signal's handler does, and how often. flows.py has the meanings.
WORK = {
    "": 8,
    "roll": 3,
    "slow": 3,
    "remote": 2,
    "local": 2,
    "pair": 2,
    "forward": 1,
    "overrun": 0.3,
}
FLOW_CONTROL = {"guarded": 1.5, "map": 0.7}
SEMAPHORE_LIMIT, MAP_ITEMS = 2, 5
_KINDS = ("start", "signal-with-start", "signal", "cancel", "job")
WAIT_FOR_THE_END, START_DIRECTLY = "wait for the end", "start directly"


@dataclass
class Request:
    number: int
    kind: str
    id: str
    work: str = ""
    savepoint: str = ""
    """"released" or "rolled back", if it is made in one."""
    opens: bool = False
    """Whether it begins a run."""
    ends_as: str = ""
    """"missed" or "failed", if it is meant to stay in the outbox."""
    key: str = ""
    """A signal's `dedupe_key`."""
    is_repeat: bool = False
    """Whether an earlier signal had its key, so that it must never arrive."""
    waits_for: int = 0
    """For a signal with `wait_for_start`: the number of the start that follows it."""


@dataclass
class Transaction:
    requests: list[Request]
    commits: bool = True

    @property
    def number(self):
        return self.requests[0].number

    @property
    def kept(self):
        return [each for each in self.requests if self.commits and each.savepoint != "rolled back"]


@dataclass
class Story:
    id: str
    steps: list = field(default_factory=list)

    @property
    def transactions(self):
        return [step for step in self.steps if isinstance(step, Transaction)]


class Planner:
    def __init__(self, seed, *, is_release=False):
        self._work = WORK if is_release else WORK | FLOW_CONTROL
        self._has_webhooks = not is_release
        self.random = random.Random(seed)
        self._numbers = itertools.count(1)
        self.kept = 0

    def stories(self, requests):
        """Until that many are committed. Three ids in a row differ only in case and spaces."""
        stories = []
        for family in itertools.count():
            for place, id in enumerate((f"id{family}", f"ID{family}", f"id{family} ")):
                is_taken = place == 0 and family % 4 == 0
                stories.append(self._taken(id) if is_taken else self._lives(id))
                if self.kept >= requests:
                    return stories
        return stories

    def _taken(self, id):
        """Its start fails and holds up its id, which must not hold up the two that look alike."""
        start = self._request("start", id, ends_as="failed")
        return Story(id, [START_DIRECTLY, self._transaction([start])])

    def _lives(self, id):
        story, chance = Story(id), self.random.random
        for life in range(self.random.randint(1, 3)):
            if life and chance() < 0.3:
                story.steps.append(START_DIRECTLY)  # A run that the outbox knows nothing of.
                wanted = []
            else:
                if life and chance() < 0.2:
                    late = self._request("signal", id, ends_as="missed")
                    story.steps.append(self._transaction([late]))
                wanted = [(self.random.choice(_KINDS[:2]), {"opens": True})]
                if self._has_webhooks and chance() < 0.3:
                    story.steps += self._early_webhooks(id)
                    wanted = []
            for _ in range(self.random.randint(2, 12)):
                wanted.append(
                    (self.random.choice(("signal", "signal-with-start") * 4 + ("job",)), {})
                )
            wanted.append(("cancel", {}) if chance() < 0.3 else ("signal", {"work": "finish"}))
            while wanted:
                size = self.random.randint(1, 4)
                story.steps += self._transactions(id, wanted[:size])
                del wanted[:size]
            story.steps.append(WAIT_FOR_THE_END)
        return story

    def _early_webhooks(self, id):
        """Two that come before their start, and a redelivery on either side of it."""
        first, second = (self._request("signal", id, work="remote") for _ in range(2))
        before, start, after = (self._request(kind, id) for kind in ("signal", "start", "signal"))
        start.opens = before.is_repeat = after.is_repeat = True
        for each, original in ((first, first), (second, second), (before, first), (after, second)):
            each.key, each.waits_for = f"event {original.number}", start.number
        undone = self._request("signal", id, key=first.key)  # Its key must be rolled back too.
        return [
            Transaction([undone], commits=False),
            *(self._transaction([each]) for each in (first, second, before, start, after)),
        ]

    def _transactions(self, id, wanted):
        chance = self.random.random
        if chance() < 0.15:
            yield Transaction([self._request(self.random.choice(_KINDS), id)], commits=False)
        requests = []
        for kind, options in wanted:
            savepoint = "released" if chance() < 0.15 else ""
            requests.append(self._request(kind, id, savepoint=savepoint, **options))
            if chance() < 0.1:
                undone = self._request(self.random.choice(_KINDS), id, savepoint="rolled back")
                requests.append(undone)
        yield self._transaction(requests)

    def _transaction(self, requests):
        transaction = Transaction(requests)
        self.kept += len(transaction.kept)
        return transaction

    def _request(self, kind, id, **options):
        if kind.startswith("signal"):
            options.setdefault(
                "work", self.random.choices([*self._work], [*self._work.values()])[0]
            )
        return Request(next(self._numbers), kind, id, **options)
