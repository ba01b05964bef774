"""Interleaved rounds, and ratios with their spread."""

import statistics
import time
import uuid


def new_id():
    return uuid.uuid4().hex


def timed(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


async def atimed(awaitable):
    began = time.perf_counter()
    await awaitable
    return time.perf_counter() - began


def interleave(contenders, *, rounds, repeats=1, warms_up=True):
    """Each contender returns one measurement. This returns each one's median in every round."""
    for measure in contenders.values() if warms_up else ():
        for _ in range(min(repeats, 10)):
            measure()
    medians, names = {name: [] for name in contenders}, list(contenders)
    for _ in range(rounds):
        samples = {name: [] for name in names}
        for _ in range(repeats):
            names.append(names.pop(0))  # None is always first.
            for name in names:
                samples[name].append(contenders[name]())
        for name in names:
            medians[name].append(statistics.median(samples[name]))
    return medians


def show_ratio(what, these, those, unit=("ms", 1000)):
    ratios = [this / that for this, that in zip(these, those, strict=True)]
    sides = " against ".join(
        f"{statistics.median(side) * unit[1]:.2f} {unit[0]}" for side in (these, those)
    )
    spread = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    show(what, f"{spread}, {sides}")


def show(what, figure):
    print(f"{what:<52} {figure}", flush=True)
