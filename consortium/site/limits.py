"""Limits on every request: the size of its body, how often one address may ask, and no NULs."""

import codecs
import time
from collections.abc import Callable

from django.conf import settings
from django.core.cache import caches
from django.http import HttpRequest, HttpResponse

from consortium.launches import evidence_checks
from consortium.site.refusals import error_response

MEGABYTE = 2**20
WORKER_ROUTES = "/api/v1/worker/"
# The first prefix that matches the path decides.
BODY_LIMITS = {
    WORKER_ROUTES: 1024 * MEGABYTE,
    "/api/v1/proposals": 128 * MEGABYTE,
    "/proposals/": 128 * MEGABYTE,
    "/api/v1/self-runs": evidence_checks.LARGEST,
    "/self-runs/new/": evidence_checks.LARGEST,
    "/": MEGABYTE,
}
# Python knows others that are no text at all, or that can spell a NUL or half a surrogate pair.
FORM_ENCODINGS = ("utf-8", "ascii", "iso8859-1", "cp1252")

View = Callable[[HttpRequest], HttpResponse]


def client_address(request: HttpRequest) -> str:
    """The address that the outermost trusted proxy saw. What a client adds before it is ignored."""
    forwarded = [part.strip() for part in request.headers.get("X-Forwarded-For", "").split(",")]
    hops = [*filter(None, forwarded), request.META.get("REMOTE_ADDR", "")]
    return hops[max(0, len(hops) - 1 - settings.TRUSTED_PROXIES)]


def login_name(request: HttpRequest, credentials: dict[str, str] | None) -> str:
    """Guesses count against an address however its letters are cased."""
    return (credentials or request.POST).get("username", "").lower()


def _too_frequent(request: HttpRequest) -> bool:
    """Counted in each web process's memory, so that no outage of Redis can close the site."""
    reading = request.method in ("GET", "HEAD", "OPTIONS")
    limit = settings.READS_PER_MINUTE if reading else settings.WRITES_PER_MINUTE
    if not limit or request.path.startswith(WORKER_ROUTES):
        return False
    key = f"{client_address(request)}|{reading}|{int(time.time() // 60)}"
    caches["limits"].add(key, 0, timeout=120)
    return caches["limits"].incr(key) > limit


def _contains_nul(request: HttpRequest) -> bool:
    """PostgreSQL can neither store nor look up text that holds one."""
    return "\0" in request.path or "%00" in request.META.get("QUERY_STRING", "")


def enforce_limits(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        limit = next(size for start, size in BODY_LIMITS.items() if request.path.startswith(start))
        length = request.META.get("CONTENT_LENGTH") or "0"
        if not str(length).isdecimal() or int(length) > limit:
            message = f"A request to this address can hold at most {limit // MEGABYTE} MB."
            return error_response(request, 413, "too_large", message)
        if _too_frequent(request):
            response = error_response(request, 429, "rate", "Too many requests. Wait a minute.")
            response["Retry-After"] = "60"
            return response
        if request.encoding and codecs.lookup(request.encoding).name not in FORM_ENCODINGS:
            request.encoding = "utf-8"
        if _contains_nul(request):
            return error_response(request, 400, "invalid", "Text cannot hold a NUL character.")
        return get_response(request)

    return middleware
