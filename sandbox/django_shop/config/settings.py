"""A shop for trying Tenuto on one machine. These settings are not fit to deploy."""

import os
from datetime import timedelta
from pathlib import Path

DATA = Path(os.environ.get("SANDBOX_DATA", Path(__file__).parents[1]))

TEMPORAL = {"TASK_QUEUE": "shop", "CONTAINER": "shop.containers.container"}

# The demo makes a day short, to show months of a subscription in seconds.
SHOP_DAY = timedelta(seconds=float(os.environ.get("SHOP_DAY_SECONDS", 86400)))

DEBUG = True
SECRET_KEY = "only-for-the-sandbox"
ROOT_URLCONF = "config.urls"
STATIC_URL = "static/"
STATICFILES_DIRS = [Path(__file__).parents[2] / "static"]
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "tenuto_django",
    "shop",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "tenuto_django.middleware.TemporalMiddleware",
    "shop.middleware.SorryMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA / "shop.sqlite3",
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 20},
    }
}
