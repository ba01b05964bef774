"""That work's app in each framework, and a proxy that puts it below a prefix."""

import http.client
import os
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.core.dashboard.desk import SETTINGS

PREFIX = "/inside"
STRICT = "default-src 'self'; img-src 'self' data:"


def for_flask(**settings):
    from flask import Flask, request
    from flask_wtf import CSRFProtect

    from tenuto_flask import Temporal
    from tenuto_flask.http import dashboard_blueprint

    app = Flask(__name__)
    app.secret_key = "only-for-tests"
    Temporal(app, **SETTINGS | settings)
    pages = dashboard_blueprint(
        authorize=lambda: "user" in request.cookies,
        may_act=lambda: request.cookies["user"] == "ada",
        who=lambda: request.cookies["user"],
    )
    app.register_blueprint(pages, url_prefix="/ops")
    CSRFProtect(app)
    return app


def for_fastapi(**settings):
    from fastapi import Cookie, FastAPI

    from tenuto_fastapi import Temporal
    from tenuto_fastapi.http import dashboard_router

    app = FastAPI()
    Temporal(app, **SETTINGS | settings)
    pages = dashboard_router(
        authorize=lambda user=Cookie(None): user is not None,
        may_act=lambda user=Cookie(None): user == "ada",
        who=lambda user=Cookie(None): user,
    )
    app.include_router(pages, prefix="/ops")
    return app


def for_django():
    import django
    from django.conf import settings
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application

    apps = ("admin", "auth", "contenttypes", "sessions", "messages", "staticfiles")
    processors = ["django.template.context_processors.request"]
    processors += [f"django.contrib.{n}.context_processors.{n}" for n in ("auth", "messages")]
    settings.configure(
        SECRET_KEY="only-for-tests",
        ALLOWED_HOSTS=["*"],
        CSRF_TRUSTED_ORIGINS=[os.environ["ORIGIN"]],
        FORCE_SCRIPT_NAME=PREFIX,
        STATIC_URL=f"{PREFIX}/static/",
        ROOT_URLCONF=__name__,
        TIME_ZONE="UTC",
        INSTALLED_APPS=[*(f"django.contrib.{name}" for name in apps), "tenuto_django"],
        DATABASES={
            "default": {
                "ENGINE": "django.db.backends.sqlite3",
                "NAME": "db",
                "ATOMIC_REQUESTS": True,
            }
        },
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
        ],
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "APP_DIRS": True,
                "OPTIONS": {"context_processors": processors},
            }
        ],
        TEMPORAL={name.upper(): value for name, value in SETTINGS.items()},
    )
    django.setup()
    from django.contrib import admin
    from django.contrib.auth.models import User
    from django.contrib.staticfiles.views import serve
    from django.urls import path

    call_command("migrate", verbosity=0)
    User.objects.create_superuser("ada", password="ada")
    globals()["urlpatterns"] = [
        path("ops/", admin.site.urls),
        path("static/<path:path>", serve, {"insecure": True}),
    ]
    return get_wsgi_application()


class Gateway(ThreadingHTTPServer):
    """It hides the prefix and its own host from the app, and adds a strict policy."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.port_of_the_app, self.url = port, f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        """A browser may leave before its answer has come."""


class _Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {k: v for k, v in self.headers.items() if k not in ("Host", "Connection")}
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.port_of_the_app)) as app:
            path = self.path.removeprefix(PREFIX) if self.path.startswith(PREFIX) else "/absent"
            app.request(self.command, path, body, headers)
            reply = app.getresponse()
            self.send_response_only(reply.status)
            for name, value in [*reply.getheaders(), ("Content-Security-Policy", STRICT)]:
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.read())

    do_POST = do_GET  # noqa: N815
