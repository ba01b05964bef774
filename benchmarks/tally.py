"""Counting the jobs that have run, in the same cheap way for every tool."""

import functools
import os


@functools.cache
def _file(pid):
    return os.open(os.environ["BENCH_TALLY"], os.O_WRONLY | os.O_APPEND)


def tally():
    os.write(_file(os.getpid()), b".")
