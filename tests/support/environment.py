"""What the tests need from the machine. A program that is absent skips a test, except in CI."""

import os
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# Kept by tests/conftest.py, and empty in a benchmark.
running_test = {}


def absent(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must not skip: {reason}")
    pytest.skip(reason)


def require_slow(what):
    """So that `make quick` stays free of servers and downloads."""
    assert not running_test.get("is_quick"), f"This test {what}, so mark it slow."


def real_data(*parts):
    """A path in the real data, which is too large and too variously licensed to commit.

    Most machines have none, CI or not. One that has it, or names it, must have all of it in CI.
    """
    named = os.environ.get("CONSORTIUM_TEST_DATA")
    folder = Path(named or ROOT.parent / "shared" / "data")
    if not named and not folder.exists():
        pytest.skip(f"there is no real data at {folder}; set CONSORTIUM_TEST_DATA")
    if not (path := folder.joinpath(*parts)).exists():
        absent(f"the real data lacks {path}")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
