"""What both soak apps do, whichever ORM runs it."""

import asyncio
import os

from temporalio import worker

from scripts.soak.orders import Order

IS_PLAIN = os.environ.get("SOAK_MODE") == "plain"


class SlowReply(worker.Interceptor):
    """Widens the moment between an activity's commit and its reply, so that kills land in it."""

    def intercept_activity(self, next):
        class Inbound(worker.ActivityInboundInterceptor):
            async def execute_activity(self, input):
                result = await self.next.execute_activity(input)
                await asyncio.sleep(0.2)
                return result

        return Inbound(next)


def settings(module):
    return {
        "modules": ["scripts.soak.orders", module],
        "interceptors": [SlowReply()],
        "rpc_timeout": 3,
    }


def statement(number, index):
    """Step -1 places the order, and the others add a note. A repeated request inserts nothing."""
    return (
        f"INSERT INTO steps VALUES ({int(number)}, {int(index)}) ON CONFLICT DO NOTHING RETURNING 1"
    )


def tell_temporal(client_or_outbox, number, index):
    if index < 0:
        return client_or_outbox.start_workflow(Order.run, number, [], id=f"order-{number}")
    return client_or_outbox.get_workflow_handle(f"order-{number}").signal(Order.note, index)


def is_rolled_back(number):
    return number % 5 == 0
