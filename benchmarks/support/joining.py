"""Letting a benchmark's own process read and write the database of the consortium it started."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import django
from django.conf import settings
from django.core.management import call_command

from tests.support.servers.deployment import Deployment
from tests.support.servers.processes import clean_environment


def join(site: Deployment) -> None:
    """Modules that need Django can be imported only after this."""
    for name in ("DATABASE_URL", "CELERY_BROKER_URL", "CONSORTIUM_S3_BUCKET", "EMAIL_URL"):
        os.environ.pop(name, None)
    os.environ |= {name: str(value) for name, value in site.settings.items()}
    _set_up()


@contextmanager
def embedded_site() -> Iterator[None]:
    """The same for a throwaway consortium on SQLite, with no process but this one."""
    with tempfile.TemporaryDirectory(prefix="consortium-") as folder:
        environment = clean_environment(CONSORTIUM_HOME=folder)
        os.environ.clear()
        os.environ.update(environment)
        _set_up()
        call_command("migrate", verbosity=0)
        yield


def _set_up() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "consortium.settings"
    os.environ["CONSORTIUM_LOG_LEVEL"] = "WARNING"
    django.setup()
    # The real one takes half a second for each made-up delegate, none of whom logs in.
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
