from django.tasks import task
from temporalio import activity

from tests.site.store.models import Order

ran = []


@task
def total(first, second=0):
    return {"sum": first + second, "priority": activity.info().priority.priority_key}


@task(queue_name="store-mail", takes_context=True)
async def send(context, reference):
    await Order.objects.acreate(reference=reference)
    return [context.attempt, context.task_result.id, activity.info().task_queue]


@task
def fail():
    ran.append("fail")
    raise LookupError("no such order")


@task
def leave():
    ran.append("leave")
    raise SystemExit(1)


def undeclared():
    ran.append("undeclared")


@task
def hang():
    ran.append("hang")
    activity.wait_for_cancelled_sync(20)
