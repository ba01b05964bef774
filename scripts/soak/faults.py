"""The faults, in the order that a seed gives them."""

import random
import signal
import threading
import time
from contextlib import suppress

import psutil

from scripts.processes import is_listening, wait_until
from scripts.soak.cluster import RECYCLED, WEB, WORKERS
from scripts.soak.network import PAST_A_LEASE_SECONDS

# Each is dealt once before any is dealt again, so a short run meets most kinds.
_DECK = (
    "drop_replies fail_tasks skew_a_clock kill freeze restart_temporal restart_the_database "
    "drop_requests deliver_late shrink_a_cache drop_replies fail_tasks kill kill lose_reports "
    "drop_replies refuse_connections_to_the_database kill_children kill_the_fork_server "
    "drop_replies_to_jobs drop_replies_to_logs"
)
_REFUSING_SECONDS = 3


class Faults:
    def __init__(self, cluster, seed):
        self.log = []
        self._cluster, self._network = cluster, cluster.network
        self._random = random.Random(seed)
        self._deck = []
        self._thaws = {}

    def strike(self):
        if not self._deck:
            self._deck = [
                name for name in _DECK.split() if self._cluster.database or "database" not in name
            ]
            self._random.shuffle(self._deck)
        name = self._deck.pop()
        began = time.time()
        self.log.append((began, f"{name} {getattr(self, name)() or ''}".replace("_", " ").strip()))

    def end(self):
        self._network.heal()
        for thaw in self._thaws.values():
            thaw.join()

    def abandon(self):
        for thaw in self._thaws.values():
            thaw.cancel()

    def kill(self, among=(*WEB, *WORKERS), **config):
        name = self._random.choice(among)
        if thaw := self._thaws.pop(name, None):
            thaw.join()
        self._cluster.processes[name].kill()
        if name in WEB:  # Its workers may take a moment to die.
            wait_until(lambda: not is_listening(self._cluster.ports[name]))
        self._cluster.start(name, **config)
        return name

    def freeze(self):
        name = self._random.choice((*WEB, *WORKERS))
        if thaw := self._thaws.pop(name, None):
            thaw.join()
        process = self._cluster.processes[name]
        process.send_to_all(signal.SIGSTOP)
        self._thaws[name] = threading.Timer(PAST_A_LEASE_SECONDS, self._thaw, [name, process])
        self._thaws[name].start()
        return name

    def _thaw(self, name, process):
        self.log.append((time.time(), f"thaw {name}"))
        process.send_to_all(signal.SIGCONT)

    def skew_a_clock(self):
        # A relay that is ahead would take leases, and a sender that is behind would lose them.
        among, seconds = self._random.choice(((WORKERS, 120), (WEB, -120)))
        name = self.kill(among, skew=seconds)
        self._network.do(self._network.hold, "outbox", 40)
        return f"{name} by {seconds} s"

    def shrink_a_cache(self):
        return self.kill(WORKERS, cache=10)

    def restart_temporal(self):
        self._cluster.temporal.restart()

    def restart_the_database(self):
        self._cluster.database.restart()

    def refuse_connections_to_the_database(self):
        self._cluster.database.stop()
        time.sleep(_REFUSING_SECONDS)
        self._cluster.database.start()

    def kill_children(self):
        for server in (each for name in WORKERS for each in self._fork_servers(name)):
            with suppress(psutil.NoSuchProcess):
                for child in server.children():
                    child.kill()

    def kill_the_fork_server(self):
        """Its worker stops, and the supervisor starts another."""
        for server in self._fork_servers(RECYCLED):
            with suppress(psutil.NoSuchProcess):
                server.kill()

    def _fork_servers(self, name):
        with suppress(psutil.NoSuchProcess):
            own = psutil.Process(self._cluster.processes[name].pid)
            workers = own.children() if name == RECYCLED else [own]
            return [each for worker in workers for each in worker.children()]
        return []

    def drop_replies_to_jobs(self):
        self._network.do(self._network.drop_reply_late, "job", 8)

    def drop_replies_to_logs(self):
        self._network.do(self._network.drop_reply, "log", 10)

    def drop_requests(self):
        self._network.do(self._network.drop_request, "outbox", 15)

    def drop_replies(self):
        self._network.do(self._network.drop_reply, "outbox", 40)

    def deliver_late(self):
        self._network.do(self._network.deliver_late, "to a run", 15)

    def lose_reports(self):
        for harm in (self._network.drop_request, self._network.drop_reply):
            self._network.do(harm, "report", 10)

    def fail_tasks(self):
        self._network.do(self._network.fail_task, "task", 15)
        self._network.do(self._network.fail_task, "publishing task", 3)
