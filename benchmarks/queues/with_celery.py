import os

from celery import Celery

app = Celery(broker=os.environ["BENCH_REDIS"], backend=os.environ["BENCH_REDIS"])


@app.task(name="add_one")
def add_one(number):
    return number + 1
