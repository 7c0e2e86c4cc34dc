"""Join a consortium and work on its queue.

The environment gives CONSORTIUM_URL and CONSORTIUM_WORKER_TOKEN, and HF_TOKEN if gated or private
models are to run here. A machine on the consortium's own network can set CELERY_BROKER_URL too.

SIGTERM lets the runs in hand finish, for a while; Ctrl-C or a second signal hands them back at
once. Either way another worker goes on from their checkpoints. At a limit, it exits with status 0.
"""

import argparse
import fcntl
import logging
import math
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

import httpx2
from huggingface_hub.utils import disable_progress_bars

from consortium.spec.errors import Refusal
from workers.cache import GIB, ModelCache, default_home
from workers.daemon.consumer import celery_app, consuming
from workers.daemon.groups import on_demand
from workers.daemon.limits import Limits
from workers.daemon.logs import configure_logging
from workers.daemon.machine import Machine
from workers.daemon.server import Server
from workers.devices import Device, choose_devices
from workers.privacy import hide_this_process

logger = logging.getLogger(__name__)

CACHE_GIB = 200
MOST_HOURS = 100_000


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--home", type=Path, default=default_home(), help="for models and checkpoints")
    add(
        "--device",
        action="append",
        default=[],
        help="cpu, cuda:0, or cuda:0,1 for one run across two GPUs; may be repeated "
        "(default: each GPU, or else the processor). Like GPUs join up for a model that needs it",
    )
    add("--threads", type=_count, help="processor threads for each run")
    add("--memory-gib", type=_amount, help="host memory for each run (default: an equal share)")
    add(
        "--max-parameters",
        type=_count,
        help="the largest model to take (default: what fits the GPUs; 500 million on a processor)",
    )
    add(
        "--cache-gib",
        type=_amount,
        help=f"disk for models (default: {CACHE_GIB}, or the GPUs' memory if that is more)",
    )
    add(
        "--drain-seconds",
        type=_amount,
        default=30,
        help="how long runs may go on after SIGTERM (default: %(default)s)",
    )
    add(
        "--exit-when-idle",
        type=_amount,
        metavar="SECONDS",
        help="leave after so long without a run",
    )
    add("--max-runs", type=_count, metavar="N", help="leave after so many runs")
    add(
        "--max-hours",
        type=_hours,
        metavar="H",
        help="be gone by then, and take only runs that can be finished or handed on",
    )
    add("--log", choices=["auto", "json", "text"], default="auto", help="auto: text on a terminal")


def run(arguments: argparse.Namespace) -> int:
    server = Server(_site(), _setting("CONSORTIUM_WORKER_TOKEN", "the token made for this worker"))
    broker = os.environ.get("CELERY_BROKER_URL", "").strip()
    limits = Limits(arguments.exit_when_idle, arguments.max_runs, arguments.max_hours)
    memory = int(arguments.memory_gib * GIB) if arguments.memory_gib else None
    devices = choose_devices(arguments.device, memory, arguments.threads, arguments.max_parameters)
    home = arguments.home.resolve()
    configure_logging(arguments.log)
    disable_progress_bars()
    hide_this_process()
    with _occupying(home):
        cache = ModelCache(home / "models", _cache_bytes(arguments.cache_gib, devices))
        devices += on_demand(devices, min(cache.limit_bytes, shutil.disk_usage(home).total))
        machine = Machine(server, home, cache, devices, limits, has_broker=bool(broker))
        machine.remove_secrets()
        app = celery_app(broker, machine) if broker else None
        stop, hurry = _catch_signals(machine.wake)
        with consuming(app, len(devices)) if app else nullcontext() as consumer:
            try:
                _work(machine, stop, consumer)
            finally:
                machine.drain(arguments.drain_seconds, hurry)
                machine.remove_secrets()
    return 0


def _work(machine: Machine, stop: threading.Event, consumer: threading.Thread | None) -> None:
    while not stop.is_set():
        if consumer and not consumer.is_alive():
            raise Refusal("Celery has stopped; the log above says why.")
        machine.check_in()
        if reason := machine.limit_reached():
            logger.info("Leaving. %s", reason)
            return
        machine.wake.wait(machine.seconds_to_check_in)
        machine.wake.clear()


def _setting(name: str, meaning: str) -> str:
    value = os.environ.get(name, "").strip()
    if not (value and value.isprintable() and value.isascii()):
        raise Refusal(f"Set {name} to {meaning}.")
    return value


def _site() -> str:
    url = _setting("CONSORTIUM_URL", "the address of the consortium's site")
    with suppress(httpx2.InvalidURL):
        if httpx2.URL(url).scheme in ("http", "https") and httpx2.URL(url).host:
            return url
    raise Refusal(f"CONSORTIUM_URL must start with https:// or http:// and a host, not {url!r}.")


def _amount(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be zero or more")
    return float(text)


def _hours(text: str) -> float:
    if not 0 < float(text) <= MOST_HOURS:
        raise argparse.ArgumentTypeError(f"must be more than 0, and at most {MOST_HOURS:,}")
    return float(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)


def _cache_bytes(gibibytes: float | None, named: list[Device]) -> int:
    """Unless told otherwise, it has room for any model that the GPUs have room for."""
    if gibibytes is not None:
        return int(gibibytes * GIB)
    return max(CACHE_GIB * GIB, sum(card.memory_bytes for each in named for card in each.cards))


@contextmanager
def _occupying(home: Path) -> Iterator[None]:
    with ExitStack() as files:
        try:
            home.mkdir(parents=True, exist_ok=True)
            lock = files.enter_context((home / "lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(
                f"Another worker is using {home}. Give this one its own --home."
            ) from None
        except OSError as error:
            raise Refusal(f"Cannot use {home} as the worker's home: {error.strerror}.") from None
        yield


def _catch_signals(wake: threading.Event) -> tuple[threading.Event, threading.Event]:
    stop, hurry = threading.Event(), threading.Event()

    def begin_to_stop() -> None:
        stop.set()
        wake.set()

    def catch(number: int, _frame: object) -> None:
        if stop.is_set() or number != signal.SIGTERM:
            hurry.set()
        # The main thread may hold an event's lock, in `wait`, at the moment it is interrupted.
        threading.Thread(target=begin_to_stop).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, catch)
    return stop, hurry
