"""Keeping a process's tokens from the children that load strangers' models."""

import ctypes
import sys

PR_SET_DUMPABLE = 4


def hide_this_process() -> None:
    """On Linux, stop other processes of this user from reading our environment and memory."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
