"""A transactional activity `post` for any store, with workflows that a test writes around it."""

import asyncio
import textwrap
from types import SimpleNamespace

from asgiref.sync import sync_to_async

from tests.site.stores import alias_of

_SOURCE = """
import asyncio, datetime, tenuto
from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError
from tests.site import ledgers

ONCE = RetryPolicy(maximum_attempts=1)

@tenuto.activity(start_to_close_timeout=20, transactional=True, using={using!r})
{kind} post(entry: str, detail: object = None) -> str:
    return {call}(entry)

@tenuto.activity(start_to_close_timeout=20)
def hook(what: str) -> object:
    return ledgers.current.hook(what)
"""
current = SimpleNamespace()


def create(make_store, package, kind, workflows, hook=lambda _: None, is_async=False, **settings):
    """`hook` runs in `post` after its write, and in the plain activity of that name."""
    is_async = is_async or kind.startswith("async")
    source = _SOURCE.format(
        using=alias_of(kind),
        kind="async def" if is_async else "def",
        call="await ledgers.apost" if is_async else "ledgers.post",
    )
    modules = [package({"flows.py": source + textwrap.dedent(workflows)})]
    current.store, current.hook = make_store(kind, modules=modules, **settings), hook
    return current.store


def post(entry):
    current.store.write(entry)
    return current.hook(entry) or entry


async def apost(entry):
    store = current.store
    await (sync_to_async(store.write) if store.orm == "django" else store.write)(entry)
    return await asyncio.to_thread(current.hook, entry) or entry
