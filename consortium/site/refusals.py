"""Showing that something could not be done: as a page, or in the API's shape under /api/."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import is_valid_path, reverse
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import url_has_allowed_host_and_scheme

from consortium.core.error_shape import json_error
from consortium.site.context import consortium
from consortium.spec.errors import Forbidden, Refusal

NOT_DONE = "That was not done"
HEADINGS = {
    HTTPStatus.CONFLICT: "That is no longer possible",
    HTTPStatus.UNPROCESSABLE_ENTITY: "That cannot be done",
    HTTPStatus.SERVICE_UNAVAILABLE: "Please try again shortly",
}
_NOT_TYPED = re.compile(r"csrfmiddlewaretoken|carried|revision|next|initial-.*|.*password.*")


def error_response(request: HttpRequest, status: int, code: str, message: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        return json_error(status, code, message)
    heading = HEADINGS.get(HTTPStatus(status), HTTPStatus(status).phrase.capitalize())
    context: dict[str, Any] = {"heading": heading, "message": message}
    if request.method == "POST":
        context |= {"heading": NOT_DONE, "typed": _typed(request)}
    if request.method == "POST" or status in HEADINGS:
        context["back"] = _way_back(request)
    if status == HTTPStatus.INTERNAL_SERVER_ERROR:  # Loading the visitor may fail as well.
        page = render_to_string("site/error.html", context | consortium(request))
        return HttpResponse(page, status=status)
    return render(request, "site/error.html", context | {"code": code}, status=status)


def _typed(request: HttpRequest) -> dict[str, str]:
    """What one of our own pages sent. A body that was too large to read stays unread."""
    if not hasattr(request, "_post") or request.headers.get("Sec-Fetch-Site") == "cross-site":
        return {}
    return {
        name.replace("_", " "): text
        for name, text in request.POST.dict().items()
        if text.strip() and not _NOT_TYPED.fullmatch(name)
    }


def _way_back(request: HttpRequest) -> str:
    """The page that the visitor came from, or else the nearest one above this address."""
    referrer = request.headers.get("Referer", "")
    ours = url_has_allowed_host_and_scheme(referrer, request.META.get("HTTP_HOST"))
    if ours and urlsplit(referrer).path != request.path:
        return referrer
    above = (f"{folder}/" for folder in PurePosixPath(request.path).parents)
    return next(filter(is_valid_path, above), "/")


def leads_to_login(response: HttpResponse) -> bool:
    return response.get("Location", "").startswith(f"{reverse(settings.LOGIN_URL)}?next=")


@contextmanager
def shown_on(form: BaseForm) -> Iterator[None]:
    """Show a service's refusal above the form, which keeps what was typed.

    with shown_on(form):
        thing = service(...)
        return redirect(...)
    """
    try:
        yield
    except Forbidden:
        raise
    except Refusal as refusal:
        form.add_error(None, str(refusal))


class RefusalMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if isinstance(exception, Refusal):
            return error_response(request, exception.status, exception.code, str(exception))
        return None

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if leads_to_login(response) and "csrfmiddlewaretoken" in request.POST:
            # The redirect would drop what was typed, and lead on to an address that takes no GET.
            return error_response(request, 403, "logged_out", "You have been logged out.")
        if response.status_code != HTTPStatus.METHOD_NOT_ALLOWED:
            return response
        message = f"This address takes {response['Allow']}, not {request.method}."
        replacement = error_response(request, response.status_code, "method", message)
        replacement["Allow"] = response["Allow"]
        return replacement


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "The request could not be read, or names a host that this site does not serve."
    return error_response(request, 400, "invalid", message)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_response(request, 403, "forbidden", "You have no access to this.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = "This form has expired, or cookies are off. Go back, reload it and try again."
    return error_response(request, 403, "forbidden", message)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "There is nothing at this address, or it is not public."
    return error_response(request, 404, "not_found", message)


def server_error(request: HttpRequest) -> HttpResponse:
    message = "Something failed on our side, and it has been logged. Please try again."
    return error_response(request, 500, "server_error", message)
