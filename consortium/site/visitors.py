from django.http import HttpRequest

from consortium.members.models import Delegate


def delegate_of(request: HttpRequest) -> Delegate:
    """The visitor of a page that has `@login_required`."""
    assert isinstance(request.user, Delegate)
    return request.user
