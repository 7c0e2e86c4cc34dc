"""Run a whole consortium on this machine: site, tick and worker, on loopback only.

It trains and tests three small Hub models on made-up tasks, then prints `Ready`. Ctrl-C stops it,
and a second start carries on where it stopped.
"""

import argparse
import fcntl
import os
import shutil
import socket
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from consortium.home import default_home
from consortium.operations.demo.processes import Processes
from consortium.spec.errors import Refusal

# A real consortium's settings must never reach the demonstration, nor it their database.
FOREIGN_SETTINGS = ("CONSORTIUM_", "DATABASE_URL", "SECRET_KEY", "ALLOWED_HOSTS", "EMAIL_URL")

say = partial(print, flush=True)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--full", action="store_true", help="also vote in a sealed task, and link two versions"
    )
    parser.add_argument(
        "--home",
        type=Path,
        default=default_home().with_name("lm-consortium-demo"),
        metavar="DIR",
        help="where it keeps everything (default: %(default)s)",
    )
    parser.add_argument("--port", type=int, default=8000, metavar="N")


def run(arguments: argparse.Namespace) -> None:
    if not (find_spec("django") and find_spec("torch")):
        raise Refusal('The demonstration needs both extras: pip install ".[all]"')
    home = arguments.home.resolve()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (home / "demo.lock").open("a")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Refusal(f"A demonstration is already running in {home}.") from None
    except OSError as error:
        raise Refusal(f"Cannot use {home}: {error.strerror}.") from error
    _require_free(arguments.port)
    _set_environment(home, arguments.port)
    try:
        with lock, Processes(home / "logs") as processes:
            _demonstrate(processes, home, arguments.port, arguments.full)
    except KeyboardInterrupt:
        say("\nStopped.")


def _require_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        raise Refusal(f"Cannot listen on port {port}: {error}. Give another --port.") from error


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _devices() -> list[str]:
    """Importing torch takes one core and much of a short run, so a processor does two at once."""
    if shutil.which("nvidia-smi") or (os.cpu_count() or 1) < 2:
        return []
    return ["--device=cpu:0", "--device=cpu:1"]


def _set_environment(home: Path, port: int) -> None:
    for name in [name for name in os.environ if name.startswith(FOREIGN_SETTINGS)]:
        del os.environ[name]
    os.environ.update(
        DJANGO_SETTINGS_MODULE="consortium.settings",
        CONSORTIUM_HOME=str(home),
        CONSORTIUM_NAME="LM Consortium (demo)",
        CONSORTIUM_URL=f"http://127.0.0.1:{port}",
        CONSORTIUM_TICK_SECONDS="1",
        CONSORTIUM_LOG_LEVEL="WARNING",
        CELERY_BROKER_URL=f"sqla+sqlite:///{home}/broker.sqlite3",
    )


def _demonstrate(processes: Processes, home: Path, port: int, full: bool) -> None:
    import django
    from django.core.management import call_command

    django.setup()
    from consortium.operations.demo import cast, story

    call_command("migrate", verbosity=0)
    secrets, url = cast.secrets_in(home), os.environ["CONSORTIUM_URL"]
    logged = {"CONSORTIUM_LOG_LEVEL": "INFO"}
    processes.start("site", "consortium", "serve", f"--bind=127.0.0.1:{port}", **logged)
    processes.start("tick", "consortium", "tick", **logged)
    processes.wait_until(lambda: _is_listening(port), pause=0.1)
    say(f"Serving at {url}")
    say(f"Log in as {cast.CHAIR}, {cast.MEMBER} or {cast.VENDOR}")
    say(f"Password: {secrets.password}")
    say(f"Data, logs and mail are in {home}. Ctrl-C stops everything.\n")
    processes.start(
        "worker",
        *("workers", "start", f"--home={home / 'worker'}", *_devices()),
        CONSORTIUM_WORKER_TOKEN=secrets.worker_token,
    )

    cast.assemble(secrets.password, say)
    telling = story.Story(processes.wait_until, say)
    telling.rank(cast.CHARTER.suite, cast.MODELS + cast.MORE_MODELS if full else cast.MODELS)
    if full:
        telling.release_a_second_version()
        telling.rank(story.SECOND_VERSION, cast.MODELS + cast.MORE_MODELS)
        telling.link_the_versions()
    say(f"\nReady: {url}")
    processes.wait_until(lambda: False)
