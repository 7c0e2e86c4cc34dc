"""Letting a benchmark's own process read and write the database of the consortium it started."""

import os

import django
from django.conf import settings

from tests.support.servers.deployment import Deployment


def join(site: Deployment) -> None:
    """Modules that need Django can be imported only after this."""
    for name in ("DATABASE_URL", "CELERY_BROKER_URL", "CONSORTIUM_S3_BUCKET", "EMAIL_URL"):
        os.environ.pop(name, None)
    os.environ |= {name: str(value) for name, value in site.settings.items()}
    os.environ["DJANGO_SETTINGS_MODULE"] = "consortium.settings"
    os.environ["CONSORTIUM_LOG_LEVEL"] = "WARNING"
    django.setup()
    # The real one takes half a second for each made-up delegate, none of whom logs in.
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
