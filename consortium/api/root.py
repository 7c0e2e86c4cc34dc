"""Version 1 of the API: its routers, and the errors that any of them can raise."""

from django.http import Http404, HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError

from consortium.api import (
    boards,
    calibration,
    directory,
    exports,
    launches,
    ledger,
    members,
    previews,
    proposals,
    queue,
    results,
    review,
    submitting,
    tasks,
    worker,
)
from consortium.api.parsing import StorableJson
from consortium.core.error_shape import json_error
from consortium.spec.errors import Refusal

api = NinjaAPI(
    title="LM Consortium API",
    version="1",
    urls_namespace="api",
    parser=StorableJson(),
    description=(
        "Reading needs no login. To write, send `Authorization: Bearer TOKEN` with a token from "
        'your account page. Every error is `{"error": {"code", "message"}}`.'
    ),
)
for routes in (
    worker,  # Addresses are tried in order, and these are asked most often.
    boards,
    results,
    exports,
    directory,
    tasks,
    calibration,
    submitting,
    queue,
    launches,
    previews,
    review,
    proposals,
    members,
    ledger,
):
    api.add_router("", routes.router)


@api.exception_handler(Refusal)
def refused(request: HttpRequest, error: Refusal) -> HttpResponse:
    return json_error(error.status, error.code, str(error))


@api.exception_handler(ValidationError)
def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    causes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors[:5])
    return json_error(422, "invalid", "; ".join(causes))


@api.exception_handler(AuthenticationError)
def unauthorised(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    return json_error(401, "unauthorised", "This needs a valid token: `Authorization: Bearer …`.")


@api.exception_handler(Http404)
def not_found(request: HttpRequest, error: Http404) -> HttpResponse:
    return json_error(404, "not_found", str(error) or "There is nothing at this address.")


@api.exception_handler(HttpError)
def unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
    # Ninja puts its own words in place of the parser's.
    cause = error.__cause__ if isinstance(error.__cause__, HttpError) else error
    return json_error(cause.status_code, "invalid", str(cause))
