"""Whether a worker's device may take runs, and whether its word against a model counts."""

import logging
import math
import threading
import time
from pathlib import Path

from consortium.spec.report import Progress
from consortium.spec.terminal import printable
from workers.devices import Device
from workers.errors import Stopped
from workers.selfcheck.self_check import check_device

logger = logging.getLogger(__name__)

CHECKING = "Checking itself."
# Once a check is this old, a failed device is tried again, and a model's failure checked anew.
VALID_SECONDS = 10 * 60
# A fault such as a full disk may soon pass, so a first failure counts only this long.
FIRST_FAILURE_VALID_SECONDS = 15


class Fitness:
    """`unfit` says why the device takes no run. Setting `release` ends a check in hand.

    A device on demand is checked only after a failure, while the run still holds its parts.
    """

    def __init__(self, device: Device, folder: Path, release: threading.Event) -> None:
        self.device, self.folder, self.release = device, folder, release
        self.unfit: str | None = None if device.spec.on_demand else CHECKING
        self._checked_at, self._valid_for = -math.inf, math.inf
        self._checked_for: str | None = None
        self._checking = threading.Lock()

    def check_if_due(self) -> None:
        """In the background, at the start and for as long as the device fails."""
        if not (self.unfit and self._is_stale()) or self._checking.locked():
            return
        if self.device.spec.on_demand:
            self.unfit = None  # Its parts may be at work. Its next run is its trial.
        else:
            threading.Thread(target=self._check, daemon=True).start()

    def review(self, model: str, stop: Stopped) -> Stopped:
        """A failure counts against its model only if the device passes straight afterwards."""
        if stop.reason not in ("model", "infrastructure"):
            return stop
        if self._checked_for != model or self._is_stale():
            self._check(model)
        if self.release.is_set():
            return Stopped("released", "The worker was shut down.")
        if self.unfit:
            return Stopped("infrastructure", f"{self.unfit} The run had ended so: {stop}")
        return stop

    def _is_stale(self) -> bool:
        return time.monotonic() > self._checked_at + min(self._valid_for, VALID_SECONDS)

    def _check(self, model: str | None = None) -> None:
        name = self.device.spec.name
        with self._checking:
            found = check_device(self.device, self.folder, watch=self._watch)
            self._checked_at, self._checked_for = time.monotonic(), model
            if self.release.is_set():
                return
            if found.failure is None:
                logger.info("%s has passed its self-check.", name)
                self.unfit, self._valid_for = None, math.inf
            else:
                logger.error("%s has failed its self-check: %s\n%s", name, found.failure, found.log)
                self.unfit = printable(f"Its self-check failed at {found.failure}")[:200]
                first = self._valid_for == math.inf
                self._valid_for = FIRST_FAILURE_VALID_SECONDS if first else 2 * self._valid_for

    def _watch(self, _progress: Progress) -> None:
        if self.release.is_set():
            raise Stopped("released", "The worker was shut down.")
