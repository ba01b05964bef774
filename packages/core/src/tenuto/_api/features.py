"""The features that every app has."""

from tenuto._features.batched.feature import Batches
from tenuto._features.events.appending import LOG
from tenuto._features.events.feature import Events
from tenuto._features.jobs.attempt_hooks import AttemptHooks
from tenuto._features.jobs.feature import Jobs
from tenuto._features.jobs.names import ENDING, KEPT
from tenuto._features.limits.feature import Limits
from tenuto._features.limits.gates import GATE
from tenuto._features.limits.lines import LINE
from tenuto._features.maps.feature import Maps
from tenuto._features.outbox.feature import Relays
from tenuto._features.patterns.feature import Patterns
from tenuto._features.renames.feature import Renames
from tenuto._features.schedules.feature import Schedules
from tenuto._features.transactions.feature import Transactions

# Each surrounds those after it.
FEATURES = (
    Events(),  # Transactions must not count the signals that bring an activity's news.
    Limits(),
    AttemptHooks(),  # What a hook writes must outlast an attempt that is rolled back.
    Transactions(),
    Patterns(),
    Maps(),
    Jobs(),
    Batches(),
    Renames(),
    Schedules(),
    Relays(),
)
ACTION = "tenuto.action.v1"
"""The type of the run that keeps an entry of the dashboard's log. No worker ever runs it."""
HELPERS = (ACTION, ENDING, GATE, KEPT, LINE, LOG)
"""The types of the workflows that only serve others, and so are left out of lists."""
