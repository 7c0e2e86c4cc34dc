"""A machine at work: it checks in, takes the runs that Celery delivers, and drains."""

import logging
import shutil
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from consortium.spec.errors import Conflict, Forbidden, Refusal, Unavailable
from consortium.spec.queue import CheckIn, Claim
from consortium.spec.release import PROCEDURE, release
from workers.cache import ModelCache
from workers.daemon.access import Access
from workers.daemon.attempt import Attempt, remove_secrets
from workers.daemon.fitness import Fitness
from workers.daemon.logs import current_run_is
from workers.daemon.pool import Pool
from workers.daemon.server import Server
from workers.devices import Device
from workers.errors import Stopped
from workers.workspace import write_atomically

logger = logging.getLogger(__name__)

LEAST_FREE_BYTES = 256 * 2**20
# The next run may be delivered a moment before the last one has let go of the device.
HANDOVER_SECONDS = 5


def machine_id(home: Path) -> str:
    """It is kept beside the checkpoints, so "the same machine" means "has the checkpoints"."""
    path = home / "machine"
    if not path.exists():
        write_atomically(path, uuid.uuid4().hex.encode())
    try:
        return uuid.UUID(path.read_text().strip()).hex
    except ValueError:
        raise Refusal(f"{path} is damaged. Delete it, and this machine joins afresh.") from None


class Machine:
    def __init__(
        self, server: Server, home: Path, cache: ModelCache, devices: Sequence[Device]
    ) -> None:
        self.server, self.home, self.cache = server, home, cache
        self.id, self.process = machine_id(home), uuid.uuid4().hex
        self._new_check_in = partial(
            CheckIn, machine=self.id, process=self.process, release=release(), procedure=PROCEDURE
        )
        self.devices = {device.spec.name: device for device in devices}
        self.heartbeat_seconds = 1.0
        self._pool = Pool(devices)
        self._draining, self._release = threading.Event(), threading.Event()
        self.fitness = {
            name: Fitness(device, home / "checks" / name, self._release)
            for name, device in self.devices.items()
        }
        self.access = Access(cache.endpoint)
        self._connected: bool | None = None
        self._has_joined = False

    @property
    def busy(self) -> bool:
        return self._pool.busy

    def check_in(self) -> None:
        """Raises only what waiting would not mend, such as a revoked token."""
        self._pool.close_unused_children()
        for fitness in self.fitness.values():
            fitness.check_if_due()
        specs = [
            device.spec.model_copy(update={"unfit": self._why_unfit(name)})
            for name, device in self.devices.items()
        ]
        check_in = self._new_check_in(
            devices=tuple(specs), paused=self._why_paused(), reads=self.access.reads or None
        )
        try:
            pace = self.server.check_in(check_in)
        except Refusal as error:
            # An address that has worked is not wrong: a proxy may say anything during an upgrade.
            passing = isinstance(error, Unavailable) or self._has_joined
            if isinstance(error, Forbidden) or not passing:
                raise
            if self._connected is not False:
                logger.warning("%s Waiting for it.", error)
            self._connected = False
            return
        if not self._connected:
            logger.info("Checked in at %s with %s.", self.server.url, ", ".join(self.devices))
        self._connected = self._has_joined = True
        self.heartbeat_seconds = pace.heartbeat_seconds
        self.access.want(pace.try_to_read or ())
        if not self._release.is_set():
            self.server.patience = pace.lease_seconds
        with suppress(OSError):
            (self.home / "alive").touch()

    def take(self, run: str, device_name: str) -> None:
        """The Celery task. A message is only a hint: the claim decides, so a repeat is harmless."""
        if not (device_name in self.devices and run.isascii() and run.isdecimal()):
            logger.warning("Ignored a message that names no run or no device of ours.")
            return
        with self._pool.holding(device_name, HANDOVER_SECONDS) as held, current_run_is(run):
            if held and not (self._draining.is_set() or self._why_unfit(device_name)):
                self._attempt(run, device_name)

    def _attempt(self, run: str, device_name: str) -> None:
        claim = Claim(machine=self.id, process=self.process, device=device_name)
        try:
            lease = self.server.claim(run, claim)
        except Refusal as error:
            level = logging.DEBUG if isinstance(error, Conflict) else logging.WARNING
            logger.log(level, "Did not get the run: %s", error)
            return

        def review(stop: Stopped) -> Stopped:
            self.access.forget(lease.job.model.id)
            return self.fitness[device_name].review(lease.job.model.digest(), stop)

        attempt = Attempt(
            self.server, lease, self._release, review, self._pool.child_for(device_name)
        )
        attempt.execute(run, self.home / "runs", self.cache)

    def drain(self, seconds: float, hurry: threading.Event) -> None:
        """Take nothing new, give the runs in hand so long to finish, then hand them back."""
        self._draining.set()
        deadline, next_check_in = time.monotonic() + seconds, 0.0
        if self.busy and not hurry.is_set():
            logger.info("Stopping: runs in hand have %g s to finish.", seconds)
        while self.busy:
            if hurry.is_set() or time.monotonic() >= deadline:
                self.server.patience = 0
                self._release.set()
            elif time.monotonic() >= next_check_in:
                next_check_in = time.monotonic() + self.heartbeat_seconds
                with suppress(Refusal):
                    self.check_in()
            time.sleep(0.1)
        self._pool.close()
        with suppress(Refusal):  # With no devices, it has left.
            self.server.check_in(self._new_check_in(devices=()))

    def remove_secrets(self) -> None:
        """Sealed items and held models, as a worker starts and as it stops."""
        try:
            remove_secrets(self.home / "runs")
            self.cache.remove_secrets()
        except OSError as error:
            raise Refusal(f"Cannot remove {error.filename}: {error.strerror}.") from None

    def _why_unfit(self, name: str) -> str | None:
        """A device on demand rests on the self-checks of those that it is made of."""
        made_of = (self.fitness[other] for other in self._pool.sharing(name))
        named = (each.unfit for each in made_of if not each.device.spec.on_demand)
        return self.fitness[name].unfit or next(filter(None, named), None)

    def _why_paused(self) -> str | None:
        """A machine that cannot write would fail every run in the queue, one after another."""
        if self._draining.is_set():
            return "It is shutting down."
        try:
            (self.home / "probe").write_bytes(bytes(4096))
            if shutil.disk_usage(self.home).free < LEAST_FREE_BYTES:
                return "Its disk is full."
        except OSError:
            return "It cannot write to its disk."
        return None
