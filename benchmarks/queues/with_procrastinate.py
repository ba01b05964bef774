import os

from procrastinate import App, PsycopgConnector

from benchmarks.tally import tally

app = App(connector=PsycopgConnector(conninfo=os.environ["BENCH_POSTGRES"]))


@app.task(name="add_one")
def add_one(number):
    return number + 1


@app.task(name="count")
def count(number):
    tally()
