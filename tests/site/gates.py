"""What the tests share with flows.py, which the sandbox loads again for each run."""

import threading

is_lingering, may_go_on = threading.Event(), threading.Event()
