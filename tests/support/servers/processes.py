"""Running the installed commands as an operator would."""

import os
import subprocess
import sys

from tests.support.environment import ROOT

OWN_SETTINGS = ("CONSORTIUM_", "DJANGO_", "DATABASE_URL", "CELERY_", "SECRET_KEY", "ALLOWED_HOSTS")


def clean_environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(OWN_SETTINGS)}
    usual = {"PYTHONPATH": str(ROOT), "EMAIL_URL": "files"}
    return inherited | usual | {k: str(v) for k, v in settings.items()}


def consortium(*arguments, check=True, **settings):
    command = [sys.executable, "-m", "consortium", *map(str, arguments)]
    done = subprocess.run(
        command, env=clean_environment(**settings), capture_output=True, text=True
    )
    assert not check or done.returncode == 0, done.stderr
    return done
