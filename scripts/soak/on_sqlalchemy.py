"""The same app on FastAPI and async SQLAlchemy."""

import os

from fastapi import FastAPI
from sqlalchemy import create_engine, text
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

import tenuto
from scripts.soak import common
from tenuto.sqlalchemy import current_session, metadata
from tenuto_fastapi import Temporal

URL = "postgresql+psycopg://tenuto@127.0.0.1:{SOAK_PORT}/{SOAK_DATABASE}".format_map(os.environ)
sessions = async_sessionmaker(create_async_engine(URL, pool_pre_ping=True))
app = FastAPI()
temporal = Temporal(app, database=sessions, **common.settings(__name__))


@tenuto.activity(start_to_close_timeout=10, transactional=not common.IS_PLAIN)
async def post(number: int) -> None:
    insert = text("INSERT INTO ledger VALUES (:number)").bindparams(number=number)
    if common.IS_PLAIN:
        async with sessions.begin() as session:
            await session.execute(insert)
    else:
        await current_session().execute(insert)


@app.post("/{number}/{index}")
async def step(number: int, index: int) -> None:
    async with sessions() as session:
        is_new = await session.scalar(text(common.statement(number, index)))
        if is_new and not common.IS_PLAIN:
            await common.tell_temporal(temporal.aoutbox(session), number, index)
        if common.is_rolled_back(number):
            return
        await session.commit()
    if is_new and common.IS_PLAIN:
        await common.tell_temporal(temporal.aclient, number, index)


def create_tables():
    metadata.create_all(create_engine(URL))
