from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

import tenuto


class SorryMiddleware(MiddlewareMixin):
    """A page in place of Temporal's errors. An API would use Tenuto's ErrorMiddleware."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, tenuto.WorkflowNotFoundError):
            return render(request, "shop/sorry.html", {"why": "There is none open."}, status=404)
        if isinstance(error, tenuto.UnavailableError | tenuto.WaitTimeoutError):
            why = "That can't be done just now. Please try again in a minute."
            return render(request, "shop/sorry.html", {"why": why}, status=503)
        return None
