"""A whole Django project: settings, URLs, a view and an activity."""

import os

from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db import connection, transaction
from django.http import HttpResponse
from django.urls import path

import tenuto
from scripts.soak import common
from tenuto_django import temporal

database = {"ENGINE": "django.db.backends.postgresql", "HOST": "127.0.0.1", "USER": "tenuto"}
database |= {"PORT": os.environ["SOAK_PORT"], "NAME": os.environ["SOAK_DATABASE"]}
settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    DATABASES={"default": database | {"CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}},
    INSTALLED_APPS=["tenuto_django"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="only-for-the-soak",
    TEMPORAL=common.settings(__name__),
)
app = get_wsgi_application()


@tenuto.activity(start_to_close_timeout=10, transactional=not common.IS_PLAIN)
def post(number: int) -> None:
    connection.cursor().execute("INSERT INTO ledger VALUES (%s)", [number])


def step(request, number, index):
    number, index = int(number), int(index)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(common.statement(number, index))
        if cursor.fetchone():
            if common.IS_PLAIN:
                transaction.on_commit(lambda: common.tell_temporal(temporal.client, number, index))
            else:
                common.tell_temporal(temporal.outbox(), number, index)
        transaction.set_rollback(common.is_rolled_back(number))
    return HttpResponse()


def create_tables():
    call_command("migrate", verbosity=0)


urlpatterns = [path("<number>/<index>", step)]
