import os

import pymysql

pymysql.install_as_MySQLdb()

SECRET_KEY = "for-tests"
ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = "tests.site.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
LANGUAGE_CODE = "en"
STATIC_URL = "static/"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "tenuto_django",
    "tests.site.store",
]
MIDDLEWARE = [
    "tenuto_django.middleware.TemporalMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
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
        "ENGINE": "django.db.backends.postgresql",
        "HOST": "127.0.0.1",
        "PORT": os.environ["STORE_POSTGRES_PORT"],
        "USER": "tenuto",
        "NAME": "store",
        "CONN_MAX_AGE": int(os.environ.get("STORE_CONN_MAX_AGE", 600)),
    },
    "lite": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": os.environ["STORE_SQLITE"],
        "OPTIONS": {"timeout": 30},
    },
}
if os.environ.get("STORE_ONLY") == "sqlite":
    DATABASES = {"default": DATABASES["lite"]}
if os.environ.get("STORE_ONLY") == "mysql":
    own = {"ENGINE": "django.db.backends.mysql", "PORT": os.environ["STORE_MYSQL_PORT"]}
    DATABASES = {"default": DATABASES["default"] | own | {"USER": "root", "NAME": "mysql"}}
