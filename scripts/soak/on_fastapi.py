"""The same app on FastAPI and async SQLAlchemy, whose activities are all `async def`."""

import asyncio

from fastapi import FastAPI, Request
from sqlalchemy import create_engine, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

import tenuto
from scripts.soak import shared
from tenuto.sqlalchemy import current_session, metadata
from tenuto_fastapi import Temporal

URL = shared.CONFIG["url"]
engine = create_async_engine(URL.replace("pymysql", "aiomysql"), **shared.CONFIG["engine"])
sessions = async_sessionmaker(engine)
app = FastAPI()
temporal = Temporal(app, database=sessions, **shared.settings(__name__))


async def execute(sql):
    await current_session().execute(text(sql))


@tenuto.activity(**shared.TRANSACTIONAL)
async def post(number: int, label: str) -> str:
    await execute(shared.entry(number, label))
    return f"{number} {label}"


@tenuto.activity(**shared.TRANSACTIONAL)
async def post_async(number: int, label: str) -> str:
    return await post(number, label)


@tenuto.activity(**shared.TRANSACTIONAL)
async def forward(number: int) -> None:
    await post(number, "forward")
    await shared.forward(temporal.aoutbox(), number)


@tenuto.activity(**shared.TRANSACTIONAL)
async def overrun(number: int) -> None:
    for _ in shared.overrun_turns(number):
        await asyncio.sleep(0.1)
        await execute("SELECT 1")
    await post(number, "overrun")


@tenuto.activity(**shared.TRANSACTIONAL)
async def undo(number: int) -> None:
    await execute(shared.undo(number))


@app.post("/")
async def write(http_request: Request) -> None:
    requests, commits = shared.parse(await http_request.body())
    async with sessions() as session:
        try:
            await session.execute(text(shared.begin(requests)))
        except IntegrityError:
            return
        for request in requests:
            savepoint = request.savepoint and await session.begin_nested()
            await session.execute(text(shared.remember(request.number)))
            await shared.call(temporal.aoutbox(session), request)
            if savepoint:
                await (
                    savepoint.commit if request.savepoint == "released" else savepoint.rollback
                )()
        await (session.commit if commits else session.rollback)()


def create_tables():
    metadata.create_all(create_engine(URL))
