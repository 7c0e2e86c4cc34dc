"""Showing that something could not be done: as a page, or in the API's shape under /api/."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from consortium.error_shape import json_error
from consortium.site.context import consortium
from consortium.spec.errors import Forbidden, Refusal


def error_response(request: HttpRequest, status: int, code: str, message: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        return json_error(status, code, message)
    context = {"heading": HTTPStatus(status).phrase.capitalize(), "message": message}
    if status == HTTPStatus.INTERNAL_SERVER_ERROR:  # Loading the visitor may fail as well.
        page = render_to_string("site/error.html", context | consortium(request))
        return HttpResponse(page, status=status)
    return render(request, "site/error.html", context, status=status)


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
