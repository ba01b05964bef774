import argparse
import asyncio
import random
import signal
import sys
import time
from collections import Counter
from datetime import UTC, datetime

from scripts.soak.checker import FINDINGS, Checker
from scripts.soak.cluster import Cluster
from scripts.soak.driver import Driver
from scripts.soak.faults import Faults
from scripts.soak.job_checker import check_jobs
from scripts.soak.job_stories import job_stories
from scripts.soak.plan import Planner
from scripts.soak.sabotage import FIXES

# With the committed requests and the faults of each.
SETUPS = {
    "django-postgres": (3400, 51),
    "django-mysql-repeatable-encrypted": (3400, 51),
    "django-mariadb-committed": (3400, 51),
    "fastapi-postgres-encrypted": (3400, 51),
    "fastapi-mysql-committed": (3400, 51),
    "flask-mariadb-repeatable-encrypted": (3400, 51),
    "django-sqlite": (600, 15),
    "flask-sqlite-encrypted": (600, 15),
}
_STORIES_TOLD = 3
_REQUESTS_FOR_A_JOB = 25


def soak(setup, seed, arguments):
    requests, fault_count = SETUPS[setup]
    requests = arguments.requests or requests
    stories = Planner(seed, is_release=arguments.release).stories(requests)
    began = time.monotonic()
    with Cluster(setup, without=arguments.without, is_release=arguments.release) as cluster:
        cluster.open()
        faults = Faults(cluster, seed)
        cluster.callback(faults.abandon)
        fault_count = fault_count if arguments.faults is None else arguments.faults
        wanted = arguments.jobs if arguments.jobs is not None else requests // _REQUESTS_FOR_A_JOB
        of_jobs = job_stories(cluster, seed, 0 if arguments.release else wanted)
        asyncio.run(Driver(cluster, stories, of_jobs, faults, fault_count).run())
        checker = Checker(cluster, stories)
        findings = [*asyncio.run(checker.findings()), *check_jobs(of_jobs, cluster.attempts)]
    counts = Counter(finding.kind for finding in findings)
    print(
        f"{setup}, seed {seed}: {len(checker.committed):,} requests, "
        f"{sum(len(each.runs) for each in of_jobs):,} jobs and items in {len(of_jobs)} stories, "
        f"{sum(map(len, checker.ledger.values())):,} ledger entries, {fault_count} faults, "
        f"{time.monotonic() - began:.0f} s\n  "
        + ", ".join(f"{counts[kind]} {kind}" for kind in FINDINGS),
        flush=True,
    )
    if findings:
        tell(findings, checker, faults)
    return not findings


def tell(findings, checker, faults):
    for id in list(dict.fromkeys(finding.id for finding in findings))[:_STORIES_TOLD]:
        print(f"\n  The story of {id!r}" if id else "\n  At the proxy")
        lines = [f"{each.kind.upper()}: {each.text}" for each in findings if each.id == id]
        print(
            *(f"    {line}" for line in [*lines, *(checker.story_of(id) if id else ())]), sep="\n"
        )
    print("\n  The faults")
    for when, what in sorted(faults.log):
        print(f"    {datetime.fromtimestamp(when, UTC):%H:%M:%S.%f} {what}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="./dev soak")
    parser.add_argument("--setup", choices=SETUPS, action="append", help="or all of them")
    parser.add_argument("--seed", type=int, help="or a new one for each setup")
    parser.add_argument("--requests", type=int, help="to commit in each setup")
    parser.add_argument("--jobs", type=int, help="stories of jobs and events in each setup")
    parser.add_argument("--faults", type=int, help="in each setup")
    parser.add_argument("--without", choices=FIXES, help="take a safeguard out")
    parser.add_argument("--release", action="store_true", help="run the first release's code")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    passed = [
        soak(
            setup, random.randrange(10**6) if arguments.seed is None else arguments.seed, arguments
        )
        for setup in arguments.setup or SETUPS
    ]
    return 0 if all(passed) else 1


sys.exit(main())
