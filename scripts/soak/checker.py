"""Compares the database with the server's histories. It trusts none of the app's own code."""

import asyncio
import itertools
from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

from scripts.soak.plan import MAP_ITEMS, SEMAPHORE_LIMIT, Request

FINDINGS = ("lost", "doubled", "orphaned", "out of order", "overtaken", "over the limit", "wrong")
_LABELS = {
    "remote": ["remote"],
    "local": ["local"],
    "pair": ["left", "right"],
    "forward": ["forward"],
    "guarded": ["guarded"],
    "map": [f"item {each}" for each in range(MAP_ITEMS)],
}
# What a step that overran may leave: itself, or its compensation after whatever it did.
_SOUND_SAGAS = (["overrun"], ["overrun", "undo"], ["undo of nothing"])


class Arrival(NamedTuple):
    time: datetime
    run_id: str
    what: str
    number: int


class Finding(NamedTuple):
    kind: str
    id: str
    text: str


class Checker:
    def __init__(self, cluster, stories):
        self._cluster, self._stories = cluster, {story.id: story for story in stories}
        self.committed = {number for (number,) in cluster.query("SELECT number FROM requests")}
        self.ledger = defaultdict(list)
        for number, label in cluster.query("SELECT number, label FROM ledger ORDER BY label"):
            self.ledger[number].append(label)
        self._left = defaultdict(list)
        sql = "SELECT workflow_id, state, kind, reason FROM tenuto_outbox ORDER BY id"
        for row in cluster.query(sql):
            id, *rest = (each.decode() if isinstance(each, bytes) else each for each in row)
            self._left[id].append(rest)
        self._arrivals = {}
        self._last_events = {}
        self._turns = defaultdict(list)
        """For each semaphore: when a guarded activity was scheduled, +1, and had ended, -1."""

    async def findings(self):
        runs, slots = defaultdict(set), asyncio.Semaphore(8)
        async for run in self._cluster.client.list_workflows():
            if run.workflow_type in ("Account", "Echo"):
                runs[run.id].add(run.run_id)

        async def read(id):
            async with slots:
                self._arrivals[id] = await self._read_runs(id, runs[id])

        await asyncio.gather(*map(read, list(runs)))
        found = [each for story in self._stories.values() for each in self._check(story)]
        for key, turns in self._turns.items():
            most = max(itertools.accumulate(change for _, change in sorted(turns)))
            found += [Finding("over the limit", "", f"{most} held {key}")] * (
                most > SEMAPHORE_LIMIT
            )
        found += [
            Finding("lost", "", f"{id} has left {rows} in the outbox")
            for id, rows in self._left.items()
            if rows and id.startswith("story")
        ]
        text = "a second relay sent request {} during the first one's lease"
        return found + [
            Finding("overtaken", "", text.format(each)) for each in self._cluster.network.overtaken
        ]

    def story_of(self, id):
        """Its requests, its arrivals and its rows, for a person."""
        for request in self._requests(self._stories[id]) if id in self._stories else ():
            fate = "committed" if request.number in self.committed else "not committed"
            yield f"{request.number} {request.kind} {request.work}: {fate}, " + (
                f"ledger {self.ledger[request.number]}"
            )
        for each in self._arrivals.get(id, ()):
            yield f"{each.time:%H:%M:%S.%f} run {each.run_id}: {each.what} {each.number}"
        yield from (f"its history ends with: {each}" for each in self._last_events.get(id, ()))
        yield from (f"in the outbox: {row}" for row in self._left[id])

    def _check(self, story):
        arrivals = self._arrivals.get(story.id, [])
        requests = self._requests(story)
        kept = [each for each in requests if each.number in self.committed]
        planned = [each.number for step in story.transactions for each in step.kept]
        comparisons = {
            "commit of": (planned, [each.number for each in kept]),
            "arrival of": (
                [each for request in kept for each in _arrivals_of(request)],
                [(each.what, each.number) for each in arrivals],
            ),
            "ledger entry": (
                [(each.number, label) for each in kept for label in self._labels_of(each)],
                [(each.number, label) for each in requests for label in self.ledger[each.number]],
            ),
            "start forwarded by": (
                [each.number for each in kept if "forward" in self._labels_of(each)],
                [a.number for r in requests for a in self._arrivals.get(f"echo{r.number}", ())],
            ),
            "row in the state": (
                [each.ends_as for each in kept if each.ends_as],
                [state for state, *_ in self._left[story.id]],
            ),
        }
        for what, (wanted, found) in comparisons.items():
            for kind, item in _differences(Counter(wanted), Counter(found)):
                yield Finding(kind, story.id, f"{what} {item}")
        firsts = list(dict.fromkeys(each.number for each in arrivals))
        starts = {each.number: each.waits_for for each in kept if each.waits_for}
        if firsts != sorted(firsts, key=lambda n: (starts.get(n, n), n in starts, n)):
            yield Finding("out of order", story.id, f"arrivals {firsts}")
        for each in kept:
            if self.ledger[each.number] == ["overrun", "undo of nothing"]:
                yield Finding("out of order", story.id, f"step {each.number} followed its undoing")

    def _labels_of(self, request):
        if request.is_repeat:
            return []
        if request.kind == "job":
            return ["job"]
        if request.work == "overrun" and not request.ends_as:
            found = self.ledger[request.number]
            is_judged = found in (*_SOUND_SAGAS, ["overrun", "undo of nothing"])
            return found if is_judged else ["overrun", "undo"]
        return [] if request.ends_as else _LABELS.get(request.work, [])

    def _requests(self, story) -> list[Request]:
        return [each for step in story.transactions for each in step.requests]

    async def _read_runs(self, id, listed):
        """Every run of the id: those in the list, and those that they continue."""
        client, runs, waiting = self._cluster.client, {}, set(listed)
        while waiting:
            run_id = waiting.pop()
            events = (await client.get_workflow_handle(id, run_id=run_id).fetch_history()).events
            runs[run_id] = events
            self._note_turns(events)
            earlier = events[
                0
            ].workflow_execution_started_event_attributes.continued_execution_run_id
            waiting |= {earlier} - {"", *runs}
        in_order = sorted(runs, key=lambda run_id: runs[run_id][0].event_time.ToNanoseconds())
        self._last_events[id] = [_in_brief(event) for event in runs[in_order[-1]][-8:]]
        found = [await self._arrival(each, event) for each in in_order for event in runs[each]]
        return [each for each in found if each and each.number]  # A direct start has none.

    def _note_turns(self, events):
        keys = {}
        for event in events:
            time, id = (
                event.event_time.ToNanoseconds(),
                event.activity_task_scheduled_event_attributes.activity_id,
            )
            if id.startswith("guarded"):
                keys[event.event_id] = id.split()[1]
                self._turns[keys[event.event_id]].append((time, 1))
            elif key := keys.get(event.activity_task_completed_event_attributes.scheduled_event_id):
                self._turns[key].append((time, -1))

    async def _arrival(self, run_id, event):
        name = event.WhichOneof("attributes")
        body, time = getattr(event, name), event.event_time.ToDatetime(UTC)
        what = name.removeprefix("workflow_execution_").removesuffix("_event_attributes")
        if what == "cancel_requested":
            return Arrival(time, run_id, "cancel", int(body.cause))
        if (what == "signaled" and body.signal_name == "note") or (
            what == "started" and not body.continued_execution_run_id
        ):
            number, *_ = await self._cluster.client.data_converter.decode(body.input.payloads)
            return Arrival(time, run_id, what.removesuffix("ed"), number)
        return None


def _in_brief(event):
    name = event.WhichOneof("attributes").removesuffix("_event_attributes")
    return f"{name} {event.workflow_task_failed_event_attributes.failure.message[:200]}".strip()


def _arrivals_of(request):
    kinds = {"signal-with-start": ["start"] * request.opens + ["signal"], "job": []}
    whats = [] if request.ends_as or request.is_repeat else kinds.get(request.kind, [request.kind])
    return [(what, request.number) for what in whats]


def _differences(wanted, found):
    yield from (("lost", item) for item in (wanted - found).elements())
    for item in (found - wanted).elements():
        yield "doubled" if item in wanted else "orphaned", item
