"""A form that is sent twice is acted on once, and the second sending gets the first one's answer.

No form needs to ask for this. Django masks the CSRF token afresh for each page, so the same token
with the same fields and files is the same sending. An answer can hold a new token or a session's
cookie, so it is encrypted with a key made from the sending, which is not stored.

A secret is shown once. It is sent again only after a double click, to a browser that lacks the
cookie that came with it, and so never showed it.
"""

import base64
import hashlib
import json
import time
from collections.abc import Callable, Mapping
from datetime import timedelta

from cryptography.fernet import Fernet
from django.conf import settings
from django.contrib import messages
from django.contrib.messages.storage.cookie import CookieStorage
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.crypto import salted_hmac

from consortium.site.models import IdempotencyKey
from consortium.site.refusals import error_response, leads_to_login

KEPT_FOR = timedelta(hours=12)
# Within this time it is a double click, whose first answer the browser never showed.
DOUBLE_CLICK = timedelta(seconds=30)
# After this, the process that was answering is taken for dead.
ABANDONED_AFTER = timedelta(minutes=5)
PATIENCE_SECONDS = 60
SEEN = "secret_seen"

View = Callable[[HttpRequest], HttpResponse]


def shown_once(page: HttpResponse) -> HttpResponse:
    """For a page that shows a new secret. Any other act ends in a redirect, and is known by it."""
    page.shown_once = True  # type: ignore[attr-defined]
    return page


def _digest(purpose: str, *parts: object) -> bytes:
    return salted_hmac(f"receipt {purpose}", json.dumps(parts), algorithm="sha256").digest()


def _browser(cookies: Mapping[str, str]) -> list[str]:
    names = (settings.CSRF_COOKIE_NAME, settings.SESSION_COOKIE_NAME)
    return [cookies.get(name, "") for name in names]


def _files(request: HttpRequest) -> list[tuple[str, str | None, str]]:
    found = []
    for field, uploads in request.FILES.lists():
        for upload in uploads:
            content = hashlib.sha256()
            for chunk in upload.chunks():
                content.update(chunk)
            upload.seek(0)
            found.append((field, upload.name, content.hexdigest()))
    return found


class _Sending:
    def __init__(self, request: HttpRequest) -> None:
        content = (request.get_full_path(), list(request.POST.lists()), _files(request))
        self.request = request
        self.name = _digest("name", content).hex()
        self.channel = _digest("channel", _browser(request.COOKIES), request.path).hex()
        self.cipher = Fernet(base64.urlsafe_b64encode(_digest("key", content)))

    def answer(self, view: View) -> HttpResponse:
        deadline = time.monotonic() + PATIENCE_SECONDS
        now = timezone.now()
        IdempotencyKey.objects.filter(sent_at__lt=now - KEPT_FOR).delete()
        IdempotencyKey.objects.filter(sent_at__lt=now - ABANDONED_AFTER, answer="").delete()
        while time.monotonic() < deadline:
            key, first = IdempotencyKey.objects.get_or_create(
                sending=self.name, defaults={"channel": self.channel}
            )
            if first:
                return self._act(view, key)
            if key.answer:
                late = now - key.sent_at > DOUBLE_CLICK
                return self._repeat(key, late=late) or view(self.request)
            time.sleep(0.1)
        message = "You have sent this form already, and we are still working on it. Reload soon."
        return error_response(self.request, 503, "busy", message)

    def _act(self, view: View, key: IdempotencyKey) -> HttpResponse:
        response = view(self.request)
        redirected = "Location" in response and not leads_to_login(response)
        if not (redirected or hasattr(response, "shown_once")):
            key.delete()  # It was refused, and may fare better next time.
            return response
        if not redirected:
            response.set_cookie(
                SEEN,
                self.name,
                max_age=2 * DOUBLE_CLICK,
                path=self.request.path,
                secure=settings.SESSION_COOKIE_SECURE,
                httponly=True,
                samesite="Strict",
            )
        set_now = {name: cookie.value for name, cookie in response.cookies.items()}
        answer = {
            "browser": [_browser(self.request.COOKIES), _browser(self.request.COOKIES | set_now)],
            "status": response.status_code,
            "headers": dict(response.headers),
            "cookies": [cookie.OutputString() for cookie in response.cookies.values()],
            "content": response.text,
        }
        key.answer = self.cipher.encrypt(json.dumps(answer).encode()).decode()
        key.save()
        # Whoever votes yes, then no, and goes back to vote yes, means it.
        earlier = IdempotencyKey.objects.filter(channel=self.channel).exclude(pk=self.name)
        earlier.exclude(answer="").delete()
        return response

    def _repeat(self, key: IdempotencyKey, *, late: bool) -> HttpResponse | None:
        """Only to the same browser, whether or not it took the first answer's cookies."""
        answer = json.loads(self.cipher.decrypt(key.answer))
        if _browser(self.request.COOKIES) not in answer["browser"]:
            return None
        is_secret = "Location" not in answer["headers"]
        if is_secret and (late or self.request.COOKIES.get(SEEN) == self.name):
            news = "That secret is shown only once. If you have not kept it, make a new one."
            return self._with_notice(redirect("account"), news)
        response = HttpResponse(
            answer["content"], status=answer["status"], headers=answer["headers"]
        )
        for cookie in answer["cookies"]:
            response.cookies.load(cookie)
        news = "You had sent that form already, so nothing was done twice."
        return self._with_notice(response, news) if late else response

    def _with_notice(self, response: HttpResponse, text: str) -> HttpResponse:
        notices = CookieStorage(self.request)
        notices.add(messages.INFO, text)
        notices.update(response)
        return response


def act_once(get_response: View) -> View:
    """It stands outside the middleware that sets cookies, which are part of an answer."""

    def middleware(request: HttpRequest) -> HttpResponse:
        from_a_page = request.method == "POST" and not request.path.startswith("/api/")
        if not (from_a_page and request.POST.get("csrfmiddlewaretoken")):
            return get_response(request)
        try:
            return _Sending(request).answer(get_response)
        except OperationalError:
            message = "The site is busy. Reload this page shortly: nothing will be done twice."
            return error_response(request, 503, "busy", message)

    return middleware
