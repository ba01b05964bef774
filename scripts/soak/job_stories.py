"""Stories of jobs and events, played as a user would, with what the manual promises of each.

A call that got no answer may have arrived or not, so its job may run once or never.
"""

import os
import random
import sys
import time
from contextlib import suppress
from itertools import count, groupby

from sqlalchemy import text
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session
from temporalio.client import WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import CancelledError
from temporalio.service import RPCError

import tenuto
from scripts.processes import Process, wait_until
from scripts.soak import jobs
from scripts.soak.checker import Finding
from scripts.soak.flows import ANSWERS, Chat
from scripts.soak.network import PAST_A_LEASE_SECONDS
from tenuto._features.jobs.starts import many_start
from tenuto._inspection import retrying

KINDS = {
    "reused_id": 10,
    "debounced": 10,
    "batched": 8,
    "replaced": 6,
    "overtaken": 6,
    "streamed": 5,
    "in_a_child": 5,
    "retried": 3,
    "one_at_a_time": 1.5,
    "limited": 0.7,
    "dead_caller": 0.7,
}
_NO_ANSWER = (tenuto.UnavailableError, tenuto.WaitTimeoutError, RPCError)
_STUCK_SECONDS = 6 * PAST_A_LEASE_SECONDS
_numbers = count(1_000_000)
_DIES_BETWEEN_PARTS = """
import os, sys
from temporalio.client import WorkflowHandle
from scripts.soak import jobs, job_stories
from scripts.soak.cluster import caller_app

WorkflowHandle.signal = lambda *args, **kwargs: os._exit(9)
app, (id, *numbers) = caller_app(), sys.argv[1:]
jobs.echo.with_options(id=id).enqueue_many([*map(int, numbers)], job_stories.paddings(numbers))
"""


class StuckError(Exception):
    pass


def patiently(call):
    """Repeat what is safe to repeat, until it is answered."""
    deadline = time.monotonic() + _STUCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(*_NO_ANSWER, SQLAlchemyError):
            return call()
        time.sleep(0.2)
    raise StuckError


def outcome(handle):
    try:
        return patiently(handle.result)
    except WorkflowFailureError as error:
        return "cancelled" if isinstance(error.cause, CancelledError) else repr(error.cause)


def paddings(numbers):
    """Enough for a part each."""
    return [os.urandom(300_000).hex() for _ in numbers]


class JobStory:
    def __init__(self, cluster, kind, id, seed):
        self.kind, self.id = kind, id
        self.runs = {}
        """For each number that was sent, how often its job may run."""
        self.findings = []
        self.finished = []
        """Numbers of which an attempt must reach its end."""
        self.exclusive = []
        """Numbers whose attempts must not overlap."""
        self._cluster, self._random = cluster, random.Random(f"{seed} {id}")

    def play(self):
        self._client = self._cluster.caller.client
        try:
            getattr(self, self.kind)()
        except StuckError:
            self.findings.append(Finding("lost", self.id, f"{self.kind}: it is stuck"))
        except Exception as error:
            self.findings.append(Finding("wrong", self.id, f"{self.kind}: {error!r}"))

    def reused_id(self):
        for _ in range(3):
            job = jobs.echo.with_options(id=self.id, start_delay=self._random.choice((None, 0.3)))
            if self._random.random() < 0.2:
                self._through_the_outbox(job, commits=False)
            number, handle = self._send(job)
            self._expect(f"the result of {number}", number, outcome(handle))

    def debounced(self):
        job = jobs.echo.with_options(id=self.id, debounce=0.1)
        send, sent = self._random.choice((self._directly, self._through_the_outbox)), []
        while len(sent) < 4:
            number, handle = send(job)
            self.runs[number] |= {0}  # A later call may take its place.
            sent += [(number, handle)] if handle else []
            time.sleep(self._random.random() * 0.3)
        self.runs[number] = {1}
        for number, handle in sent:
            result = outcome(handle)
            self._expect(
                f"{result} serves {number}", True, result in self.runs and result >= number
            )

    def replaced(self):
        """A delayed job is joined and cancelled, and the next takes its id at once."""
        job = jobs.echo.with_options(id=self.id, start_delay=3600)
        sent = []
        for _ in range(2):
            sent.append(self._send(job, waits_for_a_lost_one=False))
            patiently(sent[-1][1].describe)
        patiently(sent[1][1].cancel)
        self.runs = {number: {0} for number in self.runs}
        number, handle = self._send(job.with_options(start_delay=None))
        self._expect(f"the result of {number}", number, outcome(handle))
        for number, handle in sent:
            self._expect(f"{number} has a result", False, isinstance(outcome(handle), int))

    def overtaken(self):
        """Another job has the id, and ends, while the transaction is open."""
        job = jobs.echo.with_options(id=self.id)

        def overtake():
            with tenuto.send_now():
                number, handle = self._send(job, ways=[self._directly])
            self._expect(f"the result of {number}", number, outcome(handle))

        # SQLite has one writer, so an open transaction would stop the whole app.
        number, handle = self._through_the_outbox(job, overtake if self._cluster.database else None)
        if handle:
            self._expect(f"the result of {number}", number, outcome(handle))

    def batched(self):
        job = jobs.small.batched(size=8)
        for _ in range(20):
            self._through_the_outbox(job, commits=self._random.random() < 0.8)
        self.finished = [number for number, runs in self.runs.items() if runs == {1}]

    def in_a_child(self):
        number, handle = self._send(jobs.in_a_child.with_options(id=self.id))
        self._expect(f"the result of {number}", number, outcome(handle))

    def limited(self):
        numbers = self._items(5)
        handle = self._many(jobs.limited, numbers)
        self._expect("the results", numbers, outcome(handle))

    def one_at_a_time(self):
        job = jobs.stubborn.with_options(id=self.id, semaphore=tenuto.Semaphore(self.id))
        first, handle = self._send(job, 14, ways=[self._through_the_outbox])
        wait_until(lambda: self._cluster.has_begun(first), seconds=_STUCK_SECONDS)
        patiently(handle.cancel)
        second, handle = self._send(job, 0, ways=[self._through_the_outbox])
        self._expect(f"the result of {second}", second, outcome(handle))
        self.exclusive = [first, second]

    def dead_caller(self):
        numbers = self._items(3)
        command = (sys.executable, "-c", _DIES_BETWEEN_PARTS, self.id, *numbers)
        with Process(*command, env=self._cluster.env()) as caller:
            caller.wait()
        self._expect("the results", numbers, outcome(self._many(jobs.echo, numbers, paddings)))

    def retried(self):
        numbers, mended = self._items(8), self._cluster.directory / self.id
        files = [str(mended) * (each == numbers[4]) for each in numbers]
        handle = self._many(jobs.picky, numbers, lambda _: files, batch_size=1 + numbers[0] % 3)
        self._expect("the failure", True, "Item 4" in str(outcome(handle)))
        mended.touch()
        with suppress(tenuto.TenutoError):  # A retry whose reply was lost has been made.
            patiently(
                lambda: self._client.run(retrying.retry(self._client.sdk, self.id, retrying.FAILED))
            )
        self._expect("the results", numbers, outcome(self._client.get_workflow_handle(self.id)))

    def streamed(self):
        options = {
            "id": self.id,
            "id_conflict_policy": WorkflowIDConflictPolicy.USE_EXISTING,
            "task_timeout": 5,
        }
        handle = patiently(lambda: self._client.start_workflow(Chat.run, **options))
        seen = []

        def read_some():
            """Returns whether it has read to the end, and not just dropped its connection."""
            for event in handle.events(seen[-1].id if seen else None, timeout=20):
                seen.append(event)
                if self._random.random() < 0.04:
                    return False
            return True

        while not patiently(read_some):
            pass
        self._expect("a later read", seen, patiently(lambda: [*handle.events(timeout=20)]))
        self._check_events([each.value for each in seen], outcome(handle))

    def _check_events(self, values, attempts):
        """An attempt that was lost leaves the beginning of its tokens, and the last leaves all."""
        wanted = [each for n, last in enumerate(attempts) for each in (n, last)] + [ANSWERS]
        for attempt in {each[0] for each in values if isinstance(each, list)}:
            tokens = [each[1] for each in values if isinstance(each, list) and each[0] == attempt]
            count = jobs.TOKENS if attempt in attempts else len(tokens)
            self._expect(f"the tokens of {attempt}", [*range(count)], tokens)
        own = [each for each in values if not isinstance(each, list)]
        self._expect("the workflow's own events", [*range(ANSWERS + 1)], own)
        senders = (each[0] if isinstance(each, list) else each for each in values)
        kept = [sender for sender, _ in groupby(each for each in senders if each in wanted)]
        self._expect("the order of the events", wanted, kept)

    def _expect(self, what, wanted, found):
        if wanted != found:
            text = f"{self.kind}: {what} is {found}, and not {wanted}"
            self.findings.append(Finding("wrong", self.id, text[:600]))

    def _items(self, length):
        numbers = [next(_numbers) for _ in range(length)]
        self.runs |= {each: {1} for each in numbers}
        return numbers

    def _many(self, activity, numbers, *others, **options):
        """A repeat after a lost reply runs the items again if their job has ended by then."""
        job, columns = activity.with_options(id=self.id), [numbers, *(f(numbers) for f in others)]

        def send():
            app = self._cluster.caller._application
            return self._client._enqueue(many_start(app, job, columns, options))

        try:
            return send()
        except _NO_ANSWER:
            self.runs |= {each: {1, 2} for each in numbers}
            return patiently(send)

    def _send(self, job, *args, ways=None, waits_for_a_lost_one=True):
        """Enqueue a new number, until one is known to have been taken."""
        while True:
            way = self._random.choice(ways or (self._directly, self._through_the_outbox))
            number, handle = way(job, args=args)
            if handle:
                return number, handle
            if waits_for_a_lost_one:
                with suppress(tenuto.WorkflowNotFoundError):
                    outcome(self._client.get_workflow_handle(self.id))

    def _directly(self, job, args=()):
        number = next(_numbers)
        self.runs[number] = {0, 1}
        with suppress(*_NO_ANSWER):
            handle = self._client.enqueue(job, number, *args)
            self.runs[number] = {1}
            return number, handle
        return number, None

    def _through_the_outbox(self, job, meanwhile=None, args=(), commits=True):
        number, handle = next(_numbers), None
        with suppress(SQLAlchemyError), Session(self._cluster.caller_engine) as session:
            try:
                session.execute(text(f"INSERT INTO job_requests VALUES ({number})"))
                handle = self._cluster.caller.outbox(session).enqueue(job, number, *args)
                meanwhile and meanwhile()
                commits and session.commit()
            finally:
                session.rollback()
        asked = f"SELECT 1 FROM job_requests WHERE number = {number}"
        has_committed = bool(patiently(lambda: self._cluster.query(asked)))
        self.runs[number] = {int(has_committed)}
        return number, handle if has_committed else None


def job_stories(cluster, seed, how_many):
    """Each kind comes once before the seed chooses."""
    chosen = random.Random(seed).choices(
        [*KINDS], [*KINDS.values()], k=max(how_many - len(KINDS), 0)
    )
    kinds = [*KINDS, *chosen][:how_many]
    random.Random(seed).shuffle(kinds)
    return [JobStory(cluster, kind, f"story{index}", seed) for index, kind in enumerate(kinds)]
