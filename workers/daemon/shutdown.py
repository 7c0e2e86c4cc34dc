"""How a worker that is stopping tells its runs."""

from dataclasses import dataclass, field
from threading import Event


@dataclass(frozen=True)
class Shutdown:
    """After the `warning` no run is taken, and the machine may go at any moment.

    At the `release`, the runs in hand go back to the queue.
    """

    warning: Event = field(default_factory=Event)
    release: Event = field(default_factory=Event)
