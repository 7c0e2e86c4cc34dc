"""Throwaway PostgreSQL, Redis, S3 and nginx servers on free loopback ports."""

import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import psycopg2
import pytest

from tests.support.environment import ROOT, absent, free_port, require_slow


def wait_until(condition, what, seconds=120, pause=0.1):
    """Return the first true value of `condition`, or fail naming what was waited for."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(pause)
    return value


def gone(pid):
    """A zombie counts: in a container, nothing may be there to reap it."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Service:
    """A process that can be stopped, killed and started again with the same command."""

    stop_signal = signal.SIGTERM

    def __init__(self, name, command, log, ready=lambda: True, **options):
        self.name, self.command, self.log, self.ready = name, command, Path(log), ready
        self.options = options
        self.process = None

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def output(self):
        return self.log.read_text(errors="replace")

    def start(self):
        require_slow(f"starts {self.name}")
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [str(part) for part in self.command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self.options,
            )
        wait_until(lambda: not self.running or self.ready(), f"{self.name} to start")
        if not self.running:
            raise RuntimeError(f"{self.name} did not start:\n{self.output()[-3000:]}")
        return self

    def stop(self):
        if self.running:
            self.process.send_signal(self.stop_signal)
            try:
                self.process.wait(30)
            except subprocess.TimeoutExpired:
                self.kill()

    def kill(self):
        """kill -9 of the process and of everything in its process group."""
        if self.running:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()


class Redis(Service):
    """It keeps nothing on disk, so a restart comes back empty."""

    def __init__(self, folder):
        program = shutil.which("redis-server") or absent("redis-server is not installed")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        command = [program, "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        super().__init__("Redis", command, folder / "log", lambda: listening(self.port), cwd=folder)


class Postgres(Service):
    """`url` names an empty database; its user may create more."""

    stop_signal = signal.SIGINT  # Does not wait for clients to leave.

    def __init__(self, folder):
        programs = _postgres_programs()
        self.port = free_port()
        self.url = self._url("postgres")
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        data = folder / "data"
        create = ["-D", data, "-U", "consortium", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run([programs / "initdb", *create], check=True, capture_output=True, **options)
        command = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", self.port]
        command += ["-k", "", "-F", "-c", "max_connections=250", "-c", "shared_buffers=32MB"]
        super().__init__("PostgreSQL", command, folder / "log", self._accepts, **options)

    def _url(self, database):
        return f"postgres://consortium@127.0.0.1:{self.port}/{database}"

    def _accepts(self):
        try:
            psycopg2.connect(self.url).close()
        except psycopg2.OperationalError:
            return False
        return True

    def create_database(self, name):
        """Another empty database on this server; returns its address."""
        with closing(psycopg2.connect(self.url)) as connection:
            connection.autocommit = True
            connection.cursor().execute(f'CREATE DATABASE "{name}"')
        return self._url(name)


class SeaweedFS(Service):
    """A real S3 server. `settings(bucket)` point a consortium at it, and at nothing else."""

    stop_signal = signal.SIGKILL
    KEY, SECRET = "consortium", "only-for-tests"

    def __init__(self, folder):
        # Debian does not package it, so not even CI can count on it.
        program = shutil.which("weed") or pytest.skip("SeaweedFS's weed is not installed")
        parts = ("master", "volume", "filer", "s3")
        ports = set()
        while len(ports) < 2 * len(parts):
            ports.add(free_port())
        flags = {f"{part}.port{kind}": ports.pop() for part in parts for kind in ("", ".grpc")}
        self.port = flags["s3.port"]
        self.url = f"http://127.0.0.1:{self.port}"
        # Unlike S3, it makes a missing bucket for an administrator who writes to it.
        identities = [
            {
                "name": key,
                "credentials": [{"accessKey": key, "secretKey": self.SECRET}],
                "actions": can,
            }
            for key, can in {"admin": ["Admin"], self.KEY: ["Read", "Write", "List"]}.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        flags |= {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false"}
        flags |= {"dir": folder, "s3.config": folder / "s3.json", "s3.port.iceberg": 0}
        flags |= {f"{part}.localSocket": folder / f"{part}.sock" for part in ("filer", "s3")}
        flags |= {"master.volumeSizeLimitMB": 64, "volume.max": 100, "master.peers": "none"}
        command = [program, "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
        super().__init__("S3", command, folder / "log", lambda: listening(self.port), cwd=folder)

    def create_bucket(self, name):
        import boto3

        keys = {"aws_access_key_id": "admin", "aws_secret_access_key": self.SECRET}
        client = boto3.client("s3", "us-east-1", endpoint_url=self.url, **keys)
        client.create_bucket(Bucket=name)

    def settings(self, bucket):
        return {
            "CONSORTIUM_S3_BUCKET": bucket,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": self.KEY,
            "AWS_SECRET_ACCESS_KEY": self.SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


class Nginx(Service):
    """deploy/nginx.conf, with only its port and the folder of its sockets changed."""

    def __init__(self, folder, port):
        # Debian keeps it off an ordinary user's PATH.
        program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
        site = (ROOT / "deploy" / "nginx.conf").read_text()
        site = site.replace("/run/consortium", str(folder)).replace(":8000;", f":{port};")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        # Started by root, it would work as nobody, who cannot enter the folder.
        user = "user root;" if os.geteuid() == 0 else ""
        (folder / "nginx.conf").write_text(f"""
            {user} daemon off; pid nginx.pid;
            events {{ worker_connections 768; }}
            http {{
                {"".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                access_log off;
                {site}
            }}
        """)
        self.folder = folder
        command = [program or absent("nginx is not installed"), "-e", "stderr"]
        command += ["-p", folder, "-c", folder / "nginx.conf"]
        super().__init__("nginx", command, folder / "log", lambda: listening(port))


def _postgres_programs():
    # Debian keeps the server's programs off the PATH.
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    if not any(found):
        absent("PostgreSQL's initdb is not installed")
    return Path(next(filter(None, found))).resolve().parent


@contextmanager
def _throwaway(kind, *arguments):
    with tempfile.TemporaryDirectory(prefix="consortium-") as folder:
        service = kind(Path(folder), *arguments)
        try:
            yield service.start()
        finally:
            service.stop()


def postgres_server():
    return _throwaway(Postgres)


def redis_server():
    return _throwaway(Redis)


def nginx_server(port):
    return _throwaway(Nginx, port)


def s3_server():
    return _throwaway(SeaweedFS)
