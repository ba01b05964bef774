"""Waits that are too long for a test to sit out. `TENUTO_TIMINGS='{"lease": 15}'` shortens one."""

import json
import os

_given: dict[str, int] = json.loads(os.environ.get("TENUTO_TIMINGS", "{}"))

LEASE_SECONDS = _given.get("lease", 30)
"""How long a relay holds the rows that it has taken."""
STALLED_SECONDS = _given.get("stalled", 30)
"""How long a worker may be blocked before it counts as not live."""
