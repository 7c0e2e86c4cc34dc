"""A view declares its own address, its name, and who may ask for it in which way.

    @delegate_form("account/name/", "change_name")
    def change_name(request: DelegateRequest) -> HttpResponse: ...

The first address that fits wins, so `tasks/health/` is declared above `tasks/<slug:digest>/`.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.urls import URLPattern, path
from django.views.decorators.http import require_http_methods

from consortium.members.models import Delegate

View = TypeVar("View", bound=Callable[..., HttpResponseBase])

declared: list[URLPattern] = []


class DelegateRequest(HttpRequest):
    """The type of a request to a view that needs a login."""

    user: Delegate


def _route(address: str, name: str, *, methods: list[str], login: bool) -> Callable[[View], View]:
    def declare(view: View) -> View:
        guarded = require_http_methods(methods)(view)
        declared.append(path(address, login_required(guarded) if login else guarded, name=name))
        return view

    return declare


public_page = partial(_route, methods=["GET", "HEAD"], login=False)
public_form = partial(_route, methods=["GET", "HEAD", "POST"], login=False)
delegate_page = partial(_route, methods=["GET", "HEAD"], login=True)
delegate_form = partial(_route, methods=["GET", "HEAD", "POST"], login=True)
delegate_button = partial(_route, methods=["POST"], login=True)
