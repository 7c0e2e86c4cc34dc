"""A machine at work: it checks in, takes the runs that it hears of, and drains."""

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
from consortium.spec.queue import DISK_FULL, DISK_UNWRITABLE, CheckIn, Claim, Pace
from consortium.spec.release import PROCEDURE, release
from workers.cache import ModelCache
from workers.daemon.access import Access
from workers.daemon.attempt import Attempt, remove_secrets
from workers.daemon.fitness import CHECKING, Fitness
from workers.daemon.limits import Limits
from workers.daemon.logs import current_run_is
from workers.daemon.pool import Pool
from workers.daemon.server import Server
from workers.daemon.shutdown import Shutdown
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
    """It hears of an offer in the reply to a check-in, and sooner through a broker if it has one.

    Setting `wake` brings the next check-in forward.
    """

    def __init__(
        self,
        server: Server,
        home: Path,
        cache: ModelCache,
        devices: Sequence[Device],
        limits: Limits,
        *,
        has_broker: bool,
    ) -> None:
        self.server, self.home, self.cache, self.limits = server, home, cache, limits
        self.id, self.process = machine_id(home), uuid.uuid4().hex
        self._new_check_in = partial(
            CheckIn,
            machine=self.id,
            process=self.process,
            release=release(),
            procedure=PROCEDURE,
            polls=None if has_broker else True,
        )
        self.devices = {device.spec.name: device for device in devices}
        self.wake = threading.Event()
        self._pace = Pace(heartbeat_seconds=1, lease_seconds=server.patience)
        self._pool, self._shutdown = Pool(devices), Shutdown()
        self._offers: set[tuple[str, str]] = set()
        self._taking = threading.Lock()
        self._freed_at = self._active_at = time.monotonic()
        self.fitness = {
            name: Fitness(device, home / "checks" / name, self._shutdown.release)
            for name, device in self.devices.items()
        }
        self.access = Access(cache.endpoint)
        self._connected: bool | None = None
        self._has_joined = False

    @property
    def busy(self) -> bool:
        return self._pool.busy

    @property
    def seconds_to_check_in(self) -> float:
        rests = self._pool.is_full and self._connected
        free_for = None if rests else time.monotonic() - self._freed_at
        return min(self._pace.seconds_to_check_in(free_for), self.limits.seconds_left)

    def check_in(self) -> None:
        """Raises only what waiting would not mend, such as a revoked token."""
        self._pool.close_unused_children()
        for fitness in self.fitness.values():
            fitness.check_if_due()
        specs = [
            device.spec.model_copy(update={"unfit": self._why_unfit(name)})
            for name, device in self.devices.items()
        ]
        if any(spec.unfit == CHECKING for spec in specs):
            self._freed_at = self._active_at = time.monotonic()
        check_in = self._new_check_in(
            devices=tuple(specs),
            paused=self._why_paused(),
            reads=self.access.reads or None,
            seconds_left=self.limits.seconds_left if self.limits.hours else None,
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
        self._pace = pace
        for offer in pace.offers or ():
            self._active_at = time.monotonic()
            threading.Thread(target=self.take, args=(offer.run, offer.device), daemon=True).start()
        self.access.want(pace.try_to_read or ())
        if not self._shutdown.release.is_set():
            self.server.patience = pace.lease_seconds
        with suppress(OSError):
            (self.home / "alive").touch()

    def limit_reached(self) -> str | None:
        """Why it should leave now. If it could never have had a run, that is raised instead."""
        idle_for = None if self.busy else time.monotonic() - self._active_at
        if reason := self.limits.reached(idle_for):
            if not self._has_joined:
                raise Refusal(f"{self.server.url} has not answered. {reason}")
            unfit = list(map(self._why_unfit, self.devices))
            if all(unfit) and CHECKING not in unfit:
                raise Refusal(f"No device here can take a run. {unfit[0]}")
        return reason

    def take(self, run: str, device_name: str) -> None:
        """Word of an offer is only a hint: the claim decides, so a repeat is harmless."""
        if not (device_name in self.devices and run.isascii() and run.isdecimal()):
            logger.warning("Ignored a message that names no run or no device of ours.")
            return
        with self._taking:
            if (run, device_name) in self._offers:
                return
            self._offers.add((run, device_name))
        try:
            with self._pool.holding(device_name, HANDOVER_SECONDS) as held, current_run_is(run):
                refuses = self._shutdown.warning.is_set() or self._why_unfit(device_name)
                if not held or refuses or not self._attempt(run, device_name):
                    return
                self._freed_at = self._active_at = time.monotonic()
        finally:
            self._offers.remove((run, device_name))
        self.wake.set()

    def _attempt(self, run: str, device_name: str) -> bool:
        """Whether it got the run."""
        claim = Claim(machine=self.id, process=self.process, device=device_name)
        try:
            with self.limits.counting_a_run():
                lease = self.server.claim(run, claim)
        except Refusal as error:
            level = logging.DEBUG if isinstance(error, Conflict) else logging.WARNING
            logger.log(level, "Did not get the run: %s", error)
            return False
        if self.limits.has_taken_its_runs:
            self.wake.set()

        def review(stop: Stopped) -> Stopped:
            self.access.forget(lease.job.model.id)
            return self.fitness[device_name].review(lease.job.model.digest(), stop)

        attempt = Attempt(
            self.server, lease, self._shutdown, review, self._pool.child_for(device_name)
        )
        attempt.execute(run, self.home / "runs", self.cache)
        return True

    def drain(self, seconds: float, hurry: threading.Event) -> None:
        """Take nothing new, give the runs in hand so long to finish, then hand them back."""
        self._shutdown.warning.set()
        deadline = time.monotonic() + min(seconds, self.limits.seconds_left)
        next_check_in = 0.0
        if self.busy and time.monotonic() < deadline and not hurry.is_set():
            logger.info("Stopping: runs in hand have %g s to finish.", seconds)
        while self.busy:
            if hurry.is_set() or time.monotonic() >= deadline:
                self.server.patience = 0
                self._shutdown.release.set()
            elif time.monotonic() >= next_check_in:
                next_check_in = time.monotonic() + self._pace.heartbeat_seconds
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
        if self._shutdown.warning.is_set():
            return "It is shutting down."
        if self.limits.has_taken_its_runs:
            return "It has taken its last run."
        try:
            (self.home / "probe").write_bytes(bytes(4096))
            if shutil.disk_usage(self.home).free < LEAST_FREE_BYTES:
                return DISK_FULL
        except OSError:
            return DISK_UNWRITABLE
        return None
