"""What a device's self-check found. The child writes these, and an operator reads them."""

from pydantic import Field

from consortium.spec.records import Record
from consortium.spec.report import Environment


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
