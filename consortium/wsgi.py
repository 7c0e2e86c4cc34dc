import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from django.core.wsgi import get_wsgi_application
from django.urls import reverse

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "consortium.settings")
_django = get_wsgi_application()
reverse("home")  # Imports every page once, before gunicorn forks, not at each first request.


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    # A client of a Unix socket has no address, and wrong passwords are counted by address.
    environ["REMOTE_ADDR"] = environ.get("REMOTE_ADDR") or "127.0.0.1"
    return _django(environ, start_response)
