"""The activities as a careful user of the plain SDK writes them."""

from asgiref.sync import sync_to_async
from django.db import connection
from temporalio import activity


@activity.defn
def step(number: int) -> int:
    return number + 1


@activity.defn
async def query(number: int) -> None:
    await sync_to_async(lambda: connection.cursor().execute("SELECT pg_sleep(0.1)"))()
