"""A consortium as an operator runs it: web, tick and workers as separate processes on loopback."""

import signal
import socket
import sys
from contextlib import ExitStack, contextmanager

import yaml

from tests.support.environment import ROOT, free_port
from tests.support.servers.processes import clean_environment, consortium
from tests.support.servers.services import (
    Service,
    listening,
    nginx_server,
    postgres_server,
    redis_server,
)


class WorkerProcess(Service):
    """`consortium-worker start` on one processor thread, knowing only what a worker is told."""

    stop_signal = signal.SIGINT

    def __init__(
        self, home, site, token, broker, *flags, module="workers", device="cpu", **settings
    ):
        self.home = home
        settings |= {"CONSORTIUM_URL": site, "CONSORTIUM_WORKER_TOKEN": token}
        settings |= {"OPENBLAS_NUM_THREADS": 1} | ({"CELERY_BROKER_URL": broker} if broker else {})
        command = [sys.executable, "-m", module, "start", "--home", home]
        command += ["--device", device, "--threads", "1", *flags]
        log, environment = home.with_suffix(".log"), clean_environment(**settings)
        super().__init__(home.name, command, log, env=environment, cwd=ROOT)


class Deployment:
    """On PostgreSQL and Redis; or, if `embedded`, on the defaults, with `postgres` None.

    Its `pools` are one `consortium serve`; or, with `nginx`, all that the compose file runs.
    """

    def __init__(self, folder, resources, embedded, nginx, settings):
        self.folder, self._resources = folder, resources
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {"CONSORTIUM_HOME": folder / "site", "CONSORTIUM_URL": self.url} | settings
        self.postgres = self.redis = None
        self.broker = f"sqla+sqlite:///{folder}/site/broker.sqlite3"
        if not embedded:
            self.postgres = resources.enter_context(postgres_server())
            self.redis = resources.enter_context(redis_server())
            self.broker = self.redis.url
            self.settings |= {"DATABASE_URL": self.postgres.url, "CELERY_BROKER_URL": self.broker}
            self.settings |= {"SECRET_KEY": "only for tests", "ALLOWED_HOSTS": "127.0.0.1"}
            self.settings.setdefault("EMAIL_URL", "files")
        self.command("migrate")
        if nginx:
            self.nginx = resources.enter_context(nginx_server(self.port))
            self.pools = {name: self._pool(name) for name in ("web", "web-writes", "web-workers")}
        else:
            serve = ["serve", "--bind", f"127.0.0.1:{self.port}", "--workers", "1"]
            self.pools = {"web": self._service("web", *serve, ready=lambda: listening(self.port))}
        self.tick = self._service("tick", "tick")

    def command(self, *arguments):
        return consortium(*arguments, **self.settings).stdout

    def kill_web(self):
        for pool in self.pools.values():
            pool.kill()

    def start_web(self):
        for pool in self.pools.values():
            pool.start()

    def start_worker(self, name, token, site=None, *flags, polls=False, **options):
        options |= {key: value for key, value in self.settings.items() if key == "HF_ENDPOINT"}
        home, broker = self.folder / name, None if polls else self.broker
        return self._keep(WorkerProcess(home, site or self.url, token, broker, *flags, **options))

    def logs(self):
        files = sorted(self.folder.glob("*.log"))
        return "\n".join(f"== {f.name}\n{f.read_text(errors='replace')[-4000:]}" for f in files)

    def _pool(self, name):
        service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"][name]
        folder = str(self.nginx.folder)
        words = [word.replace("/run/consortium", folder) for word in service["command"][1:]]
        address = words[words.index("--bind") + 1].removeprefix("unix:")

        def ready():  # A process that was killed leaves its socket's file behind.
            with socket.socket(socket.AF_UNIX) as client:
                return client.connect_ex(address) == 0

        return self._service(name, *words, ready=ready)

    def _service(self, name, *arguments, **options):
        command = [sys.executable, "-m", "consortium", *arguments]
        log, environment = self.folder / f"{name}.log", clean_environment(**self.settings)
        return self._keep(Service(name, command, log, env=environment, **options))

    def _keep(self, service):
        self._resources.callback(service.stop)
        return service.start()


@contextmanager
def deployment(folder, *, embedded=False, nginx=False, **settings):
    with ExitStack() as resources:
        running = Deployment(folder, resources, embedded, nginx, settings)
        try:
            yield running
        except Exception as error:
            error.add_note(running.logs())
            raise
