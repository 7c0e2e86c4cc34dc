"""A consortium made in this process is backed up, then restored and served by other processes."""

import sys
import zipfile

import httpx2
import pytest

from consortium.console.commandline import run_subcommand
from consortium.launches import self_runs
from consortium.operations import backup
from consortium.operations.tick import tick
from consortium.runs.submissions import holds
from consortium.spec.errors import Conflict, Refusal
from tests.support import factories as make
from tests.support.environment import free_port
from tests.support.launches import evidence_parts, zipped
from tests.support.servers.processes import clean_environment, consortium
from tests.support.servers.services import Service, listening, postgres_server
from tests.support.voting import Assembly

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.slow]


@pytest.fixture
def archive(tmp_path):
    suite = make.make_suite("1.0", tasks=[make.make_task(name) for name in ("zeta", "alpha_long")])
    for skill in (0.4, 0.7):
        make.publish(suite, skill=skill)
    vendor, own = make.make_delegate(kind="vendor"), make.make_model(files=[])
    self_runs.upload(vendor, zipped(evidence_parts(suite, own)), now=True)
    holds.place(make.make_submission(suite, delegate=vendor))
    assembly = Assembly([make.make_delegate(), make.make_delegate()], clock=None)
    assembly.vote(assembly.put("close_suite", suite="1.0"))
    assert tick() == []
    backup.write(tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


def test_restored_on_postgresql_it_serves_the_same_board_and_its_bundles_verify(
    archive, client, settings, tmp_path
):
    port = free_port()
    with postgres_server() as postgres, httpx2.Client(base_url=f"http://127.0.0.1:{port}") as web:
        other = {"CONSORTIUM_HOME": tmp_path / "home", "DATABASE_URL": postgres.url}
        other |= {"SECRET_KEY": "only for tests", "ALLOWED_HOSTS": "127.0.0.1"}
        consortium("restore", archive, **other)
        consortium("check_audit_log", **other)
        consortium("worker", "add", "second", **other)  # A new row gets an unused id.
        command = [sys.executable, "-m", "consortium", "serve", f"--bind=127.0.0.1:{port}"]
        server = Service(
            "web",
            command,
            tmp_path / "log",
            lambda: listening(port),
            env=clean_environment(**other),
        )
        try:
            server.start()
            assert web.get("/readyz", timeout=60).json()["ready"]
            for path in (
                "/api/v1/proposals",
                "/api/v1/self-runs",
                "/api/v1/suites/1.0/leaderboard",
            ):
                assert web.get(path, timeout=60).json() == client.get(path).json()
            (tmp_path / "keys.pem").write_bytes(client.get("/keys.pem").content)
            for row in client.get(path).json()["items"]:
                bundle = tmp_path / "bundle.zip"
                bundle.write_bytes(web.get(f"/api/v1/results/{row['result_id']}/bundle").content)
                arguments = [str(bundle), "--key", str(tmp_path / "keys.pem")]
                assert run_subcommand("consortium", "consortium.commands", "verify", arguments) == 0
        finally:
            server.stop()
    keys = {key.name: key.read_bytes() for key in settings.SIGNING_KEYS.iterdir()}
    assert keys
    assert keys == {key.name: key.read_bytes() for key in (tmp_path / "home/keys").iterdir()}


def test_nothing_is_overwritten_and_a_bad_archive_changes_nothing(archive, tmp_path):
    assert archive.stat().st_mode & 0o077 == 0
    with pytest.raises(Conflict, match="never overwrites"):
        backup.write(archive)
    with pytest.raises(Conflict, match="already holds a consortium"):
        backup.restore(archive)

    (tmp_path / "short.zip").write_bytes(archive.read_bytes()[:-100])
    with pytest.raises(Refusal, match="not a readable backup"):
        backup.restore(tmp_path / "short.zip")
    with zipfile.ZipFile(archive, "a") as changed:
        changed.writestr("keys/../outside", "x")
    with pytest.raises(Refusal, match="outside itself"):
        backup.restore(archive)
