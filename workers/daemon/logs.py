"""The worker's log: one JSON object a line, or plain lines on a terminal."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pythonjsonlogger.json import JsonFormatter

current_run: ContextVar[str | None] = ContextVar("current_run", default=None)


@contextmanager
def current_run_is(run: str) -> Iterator[None]:
    naming = current_run.set(run)
    try:
        yield
    finally:
        current_run.reset(naming)


def configure_logging(style: str) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_name_the_run)
    if style == "json" or (style == "auto" and not sys.stderr.isatty()):
        names = {"levelname": "level", "name": "logger"}
        fields = "%(levelname)s %(name)s %(message)s"
        handler.setFormatter(JsonFormatter(fields, rename_fields=names, timestamp=True))
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("huggingface_hub").handlers.clear()  # It would repeat each line as text.
    logging.getLogger("workers").setLevel(logging.INFO)


def _name_the_run(record: logging.LogRecord) -> bool:
    if run := current_run.get():
        record.run = run
    return True
