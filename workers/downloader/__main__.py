"""python -m workers.downloader, with a socket to its parent as standard input.

Once hidden it says so, and is sent its environment and then each call. It answers with counts of
bytes and log records as they come, and last with a path or an error. It ends when the socket does.
"""

import logging
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from consortium.spec.hub import failures
from workers.privacy import hide_this_process

parent, _sending = Connection(0), threading.Lock()


def _send(message: object) -> None:
    with _sending, suppress(ConnectionError):
        parent.send(message)


class _ToParent(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        _send(record)


def _load_client() -> dict[str, Callable[..., Any]]:
    """It reads the environment as it is imported."""
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.utils import tqdm

    class Reporting(tqdm):
        def update(self, n: float | None = 1) -> None:
            _send(int(n or 0))
            super().update(n)

    logging.getLogger("huggingface_hub").handlers = [_ToParent(None)]  # type: ignore[arg-type]
    return {
        "file": partial(hf_hub_download, tqdm_class=Reporting),
        "snapshot": partial(snapshot_download, tqdm_class=Reporting),
    }


def _answer(download: Callable[..., Any], name: str, arguments: dict[str, Any]) -> None:
    try:
        _send(Path(download(**arguments)))
    except Exception as error:
        of_the_network = isinstance(error, ConnectionError | TimeoutError)
        if isinstance(error, OSError) and error.errno and not of_the_network:
            _send(OSError(error.errno, error.strerror))
        else:
            _send(failures.translate(error, name, arguments["revision"]))


def _remove_unfinished_files() -> None:
    """The client can never go on with one, and would leave it in a cache that others share."""
    for link in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            if (path := link.readlink()).suffix == ".incomplete":
                path.unlink()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm signals every process of a job.
    hide_this_process()
    _send(None)
    with suppress(EOFError, ConnectionError):
        os.environ.update(parent.recv())
        client = _load_client()
        while True:
            kind, name, arguments = parent.recv()
            threading.Thread(target=_answer, args=(client[kind], name, arguments)).start()
    _remove_unfinished_files()
    os._exit(0)  # A call that has stalled would be waited for.


main()
