"""Calling on the process that downloads, and watching that it gets somewhere."""

import logging
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from consortium.spec.hub import failures
from consortium.spec.hub.deadlines import Headway
from workers.errors import Stopped

WATCH_SECONDS, SECONDS_TO_END = 0.1, 2
# Until the process has hidden itself, a model's process could read its environment.
NEEDED_TO_START = ("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "PYTHONPATH")


class Downloader:
    """`folder` is where the files arrive. `watch` is called several times a second, and may raise.

    Closing it ends whatever download is under way.
    """

    def __init__(self, folder: Path, watch: Callable[[], None] = lambda: None) -> None:
        self.folder, self.watch, self._received = folder, watch, 0
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __package__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={name: os.environ[name] for name in NEEDED_TO_START if name in os.environ},
                start_new_session=True,
            )
        self._is_new = True

    def fetch(self, kind: Literal["file", "snapshot"], name: str, **arguments: Any) -> Path:
        """`arguments` are those of `hf_hub_download` or `snapshot_download`. Raises one of the
        Hub's `failures`, which calls the repository `name`, or `Stopped` for a fault of our own.
        """
        try:
            if self._is_new:
                self._answer(name)
                self._connection.send(dict(os.environ))
                self._is_new = False
            self._connection.send((kind, name, arguments))
            answer = self._answer(name)
        except (EOFError, ConnectionError):
            raise Stopped("infrastructure", "The process that downloads has died.") from None
        if isinstance(answer, OSError):
            raise Stopped("infrastructure", f"Could not store the model: {answer.strerror}.")
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(SECONDS_TO_END)
        self._process.kill()
        self._process.wait()

    def _answer(self, name: str) -> Any:
        # Xet writes long after it receives, and a file that another process is fetching into the
        # same cache is written but not received. So both count.
        headway = Headway(lambda: self._received + folder_size(self.folder))
        while True:
            self.watch()
            if headway.has_stalled():
                raise failures.Stalled(f"{name} could not be fetched: {headway.too_little}.")
            if self._connection.poll(WATCH_SECONDS):
                match self._connection.recv():
                    case int(count):
                        self._received += count
                    case logging.LogRecord() as record:
                        logging.getLogger(record.name).handle(record)
                    case answer:
                        return answer


def folder_size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # A download has just renamed it.
                size += Path(parent, name).stat().st_size
    return size
