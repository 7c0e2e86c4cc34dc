"""How a job ends without a report."""

from consortium.spec.errors import Refusal
from consortium.spec.queue import Reason


class Stopped(Refusal):
    """The message is the cause, for people; `reason` tells the server what to do next.

    If the job is `spoilt`, what it has left in its workspace may be the cause.
    """

    def __init__(self, reason: Reason, cause: str, *, spoilt: bool = False) -> None:
        super().__init__(cause)
        self.reason: Reason = reason
        self.spoilt = spoilt
