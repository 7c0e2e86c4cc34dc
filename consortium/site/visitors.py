"""Pages for those who are logged in."""

from collections.abc import Callable

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_http_methods

from consortium.members.models import Delegate


class DelegateRequest(HttpRequest):
    """The type of a request that has passed `login_required`."""

    user: Delegate


def delegate_form(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """A page that a delegate opens with GET, and sends back with POST."""
    return login_required(require_http_methods(["GET", "POST"])(view))
