"""A whole Django project: settings, URLs, a view, and both `def` and `async def` activities."""

import time
from contextlib import nullcontext, suppress

import pymysql
from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db import IntegrityError, connection, transaction
from django.http import HttpResponse
from django.urls import path

import tenuto
from scripts.soak import shared
from tenuto_django import temporal

pymysql.install_as_MySQLdb()
settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    DATABASES={
        "default": shared.CONFIG["django"] | {"CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}
    },
    INSTALLED_APPS=["tenuto_django"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="only-for-the-soak",
    TEMPORAL=shared.settings(__name__),
)
app = get_wsgi_application()


def execute(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)


@tenuto.activity(**shared.TRANSACTIONAL)
def post(number: int, label: str) -> str:
    execute(shared.entry(number, label))
    return f"{number} {label}"


@tenuto.activity(**shared.TRANSACTIONAL)
async def post_async(number: int, label: str) -> str:
    return await sync_to_async(post)(number, label)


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


def write(http_request):
    requests, commits = shared.parse(http_request.body)
    with suppress(IntegrityError), transaction.atomic():
        execute(shared.begin(requests))
        for request in requests:
            with transaction.atomic() if request.savepoint else nullcontext():
                execute(shared.remember(request.number))
                shared.call(temporal.outbox(), request)
                transaction.set_rollback(request.savepoint == "rolled back")
        transaction.set_rollback(not commits)
    return HttpResponse()


def create_tables():
    call_command("migrate", verbosity=0)


urlpatterns = [path("", write)]
