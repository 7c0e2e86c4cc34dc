"""The product's settings in a throwaway home. TEST_DATABASE=postgresql starts a server for them."""

import atexit
import os
import tempfile
from contextlib import ExitStack
from unittest import mock

from tests.support.environment import free_port

# Tests run a process to a core, where the numeric libraries' own threads only fight each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

_resources = ExitStack()
atexit.register(_resources.close)
_environment = {
    "CONSORTIUM_HOME": _resources.enter_context(tempfile.TemporaryDirectory(prefix="consortium-")),
    "CONSORTIUM_READS_PER_MINUTE": "0",
    "CONSORTIUM_WRITES_PER_MINUTE": "0",
    # A loopback port that nobody listens on: a test that needs a Hub starts a stand-in.
    "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}",
}
if os.environ.get("TEST_DATABASE") == "postgresql":
    from tests.support.servers.services import postgres_server

    _environment |= {
        "DATABASE_URL": _resources.enter_context(postgres_server()).url,
        "SECRET_KEY": "only for tests",
        "ALLOWED_HOSTS": "127.0.0.1,localhost",
        "EMAIL_URL": "files",
    }

# Nothing of this reaches the processes that tests start, nor does a developer's own consortium.
with mock.patch.dict(os.environ, _environment, clear=True):
    from consortium.settings import *  # noqa: F403
    from consortium.settings import DATABASES, HOME

DATABASES["default"]["CONN_MAX_AGE"] = 0
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A file, so that threads race as they do in the product.
    DATABASES["default"]["TEST"] = {"NAME": str(HOME / "test.sqlite3")}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
