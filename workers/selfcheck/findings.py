"""What a device's self-check found. The child writes these, and an operator reads them."""

import logging
import time
from collections.abc import Callable

from pydantic import Field

from consortium.spec.errors import Refusal
from consortium.spec.records import Record
from consortium.spec.report import Environment
from workers.protocol.faults import failure_of

logger = logging.getLogger(__name__)

Figures = dict[str, float | str]


class Finding(Record):
    """A failure is `unexplained` where the trial gave no verdict: it raised an error, or died."""

    name: str
    ok: bool
    cause: str | None = None
    unexplained: bool | None = None
    seconds: float = 0
    figures: dict[str, int | float | str] = Field(default_factory=dict)


class Findings(Record):
    """`log` is the end of the child's output, kept where something failed."""

    checks: tuple[Finding, ...] = ()
    environment: Environment | None = None
    log: str | None = None

    @property
    def failure(self) -> str | None:
        """The first, in one line."""
        failed = (f"{each.name}: {each.cause}" for each in self.checks if not each.ok)
        return next((" ".join(text.split()) for text in failed), None)


def attempt(name: str, trial: Callable[[], Figures]) -> Finding:
    started = time.monotonic()
    try:
        found = Finding(name=name, ok=True, figures=trial())
    except Exception as error:
        logger.exception("%s failed.", name)
        ending = failure_of(error)
        unexplained = ending.reason == "infrastructure" and not isinstance(error, Refusal)
        found = Finding(name=name, ok=False, cause=ending.cause, unexplained=unexplained or None)
    return found.model_copy(update={"seconds": round(time.monotonic() - started, 1)})
