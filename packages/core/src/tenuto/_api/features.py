"""The features that every app has."""

from tenuto._features.events.appending import LOG
from tenuto._features.events.feature import Events
from tenuto._features.jobs.feature import Jobs
from tenuto._features.limits.feature import Limits
from tenuto._features.limits.gates import GATE
from tenuto._features.limits.lines import LINE
from tenuto._features.maps.feature import Maps
from tenuto._features.outbox.feature import Relays
from tenuto._features.patterns.feature import Patterns
from tenuto._features.schedules.feature import Schedules
from tenuto._features.transactions.feature import Transactions

# Events come before transactions, which must not count the signals that bring an activity's news.
FEATURES = (Events(), Limits(), Transactions(), Patterns(), Maps(), Jobs(), Schedules(), Relays())
HELPERS = (GATE, LINE, LOG)
"""The types of the workflows that only serve others, and so are left out of lists."""
