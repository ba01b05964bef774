import os

from celery import Celery
from celery_batches import Batches

from benchmarks.tally import tally

app = Celery(broker=os.environ["BENCH_REDIS"], backend=os.environ["BENCH_REDIS"])


@app.task(name="add_one")
def add_one(number):
    return number + 1


@app.task(name="count_with_a_result")
def count_with_a_result(number):
    tally()


@app.task(name="count", ignore_result=True)
def count(number):
    tally()


@app.task(name="in_batches", base=Batches, flush_every=500, flush_interval=0.25, ignore_result=True)
def in_batches(requests):
    for _ in requests:
        tally()
