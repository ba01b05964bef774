"""Being PID 1, as in a container."""

import os
import signal
import sys


def run_as_init() -> int:
    """Run the same command as a child, pass it the signals, and reap what activities orphan.

    The worker can't reap for itself: it would take the exit statuses that its activities wait for.
    """
    child = os.posix_spawn(
        sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ, setpgroup=0
    )
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: os.kill(child, received))
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
