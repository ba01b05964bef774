import os

SECRET_KEY = "only-for-benchmarks"
INSTALLED_APPS = ["tenuto_django"]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "HOST": "127.0.0.1",
        "PORT": os.environ["BENCH_POSTGRES_PORT"],
        "USER": "tenuto",
        "NAME": "postgres",
        "CONN_MAX_AGE": None,
    }
}
TEMPORAL = {
    "MODULES": [f"benchmarks.app.{name}" for name in ("alone", "flows", "injected", "renewals")],
    "CONTAINER": "benchmarks.app.injected.container",
    "CONCURRENCY": 32,
    "WORKER_OPTIONS": {"max_cached_workflows": int(os.environ.get("BENCH_CACHE", 1000))},
}
if "BENCH_POOL" in os.environ:
    DATABASES["default"] |= {"CONN_MAX_AGE": 0, "OPTIONS": {"pool": {"min_size": 34}}}
if "BENCH_MODULE" in os.environ:
    TEMPORAL["MODULES"] = [os.environ["BENCH_MODULE"]]
DJANGO_TEMPORALIO = {"CLIENT_CONFIG": {"target_host": os.environ["TEMPORAL_ADDRESS"]}}
