import os
import sys
from wsgiref.types import WSGIApplication

from django.core.wsgi import get_wsgi_application
from django.urls import reverse

from consortium import lanes

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "consortium.settings")
application = get_wsgi_application()
reverse("home")  # Imports every page once, before gunicorn forks, not at each first request.


def in_lanes(threads: int) -> WSGIApplication:
    """What `consortium serve` runs."""
    # A quick request must win the interpreter back from busy threads at each of its queries.
    sys.setswitchinterval(0.001)
    return lanes.around(application, threads)
