"""What the tests need from the machine. Whatever is absent skips a test, except in CI."""

import os
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def absent(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must not skip: {reason}")
    pytest.skip(reason)


def real_data(*parts):
    """A path in the real data, which is too large and too variously licensed to commit."""
    path = Path(os.environ.get("CONSORTIUM_TEST_DATA", ROOT.parent / "shared" / "data"), *parts)
    if not path.exists():
        absent(f"there is no real data at {path}; set CONSORTIUM_TEST_DATA")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
