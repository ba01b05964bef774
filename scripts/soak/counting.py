"""Compares the database with the server's histories. It trusts neither app's own code."""

import asyncio
import json
from collections import Counter


async def count(client, query):
    steps = set(query("SELECT number, index FROM steps"))
    orders = {number for number, index in steps if index < 0}
    starts, signals, slots = Counter(), Counter(), asyncio.Semaphore(8)

    async def read(number):
        """Every run of the id, from the list and by walking back from the latest."""
        id = f"order-{number}"
        async with slots:
            runs, seen = [*listed.get(id, ())], set()
            while runs:
                if (run_id := runs.pop()) in seen:
                    continue
                seen.add(run_id)
                events = (
                    await client.get_workflow_handle(id, run_id=run_id).fetch_history()
                ).events
                started = events[0].workflow_execution_started_event_attributes
                starts[number] += not started.continued_execution_run_id
                runs += filter(None, [started.continued_execution_run_id])
                for event in events:
                    for (
                        payload
                    ) in event.workflow_execution_signaled_event_attributes.input.payloads:
                        signals[number, json.loads(payload.data)] += 1

    listed = {}
    async for run in client.list_workflows():
        listed.setdefault(run.id, []).append(run.run_id)
    await asyncio.gather(*(read(int(id.removeprefix("order-"))) for id in listed))
    ledger = Counter(number for (number,) in query("SELECT number FROM ledger"))
    notes = {step for step in steps if step[1] >= 0}
    return len(orders), {
        "committed orders with no workflow": len(orders - starts.keys()),
        "workflows with no order": len(starts.keys() - orders),
        "second runs": sum(times - 1 for times in starts.values()),
        "lost signals": len(notes - signals.keys()),
        "doubled signals": sum(times - (note in notes) for note, times in signals.items()),
        "missing ledger rows": len(starts.keys() - ledger.keys()),
        "doubled ledger rows": sum(times - 1 for times in ledger.values()),
    }
