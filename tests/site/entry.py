"""What gunicorn and uvicorn load. It makes a call before any fork, where it can."""

from contextlib import suppress

from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application

import tenuto
from tenuto_django import temporal

wsgi, asgi = get_wsgi_application(), get_asgi_application()
with suppress(tenuto.TenutoError):
    temporal.client.count_workflows()
