"""The same app on Flask and Flask-SQLAlchemy, whose activities are all `def`."""

import time

from flask import Flask
from flask import request as http_request
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

import tenuto
from scripts.soak import shared
from tenuto.sqlalchemy import metadata
from tenuto_flask import Temporal

app = Flask(__name__)
app.config["SQLALCHEMY_DATABASE_URI"] = shared.CONFIG["url"]
db = SQLAlchemy(app, engine_options=shared.CONFIG["engine"])
temporal = Temporal(app, **shared.settings(__name__))


def execute(sql):
    db.session.execute(text(sql))


@tenuto.activity(**shared.TRANSACTIONAL)
def post(number: int, label: str) -> str:
    execute(shared.entry(number, label))
    return f"{number} {label}"


@tenuto.activity(**shared.TRANSACTIONAL)
def post_async(number: int, label: str) -> str:
    return post(number, label)


@tenuto.activity(**shared.TRANSACTIONAL)
def forward(number: int) -> None:
    post(number, "forward")
    shared.forward(temporal.outbox(), number)


@tenuto.activity(**shared.TRANSACTIONAL)
def overrun(number: int) -> None:
    for _ in shared.overrun_turns(number):
        time.sleep(0.1)
        execute("SELECT 1")
    post(number, "overrun")


@tenuto.activity(**shared.TRANSACTIONAL)
def undo(number: int) -> None:
    execute(shared.undo(number))


@app.post("/")
def write():
    requests, commits = shared.parse(http_request.data)
    try:
        execute(shared.begin(requests))
    except IntegrityError:
        return ""
    for request in requests:
        savepoint = request.savepoint and db.session.begin_nested()
        execute(shared.remember(request.number))
        shared.call(temporal.outbox(), request)
        if savepoint:
            savepoint.commit() if request.savepoint == "released" else savepoint.rollback()
    db.session.commit() if commits else db.session.rollback()
    return ""


def create_tables():
    with app.app_context():
        metadata.create_all(db.engine)
