"""What a process needs, once, before it runs attempts."""

import sys

from tenuto._payloads.context.logs import add_context_to_records
from tenuto._workflow.orm_guard import guard_sqlalchemy


def prepare_the_process() -> None:
    add_context_to_records()
    if "sqlalchemy" in sys.modules:
        from tenuto._database.alchemy_pools import keep_state_within_attempts

        guard_sqlalchemy()
        keep_state_within_attempts()
