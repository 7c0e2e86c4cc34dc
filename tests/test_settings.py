import secrets

import pytest

from tests.support.servers.processes import consortium


@pytest.mark.parametrize(
    "production",
    [{"DATABASE_URL": "postgres://127.0.0.1/none"}, {"CONSORTIUM_URL": "https://bench.example"}],
)
def test_production_refuses_to_start_without_a_key_and_hosts(tmp_path, production):
    done = consortium("serve", check=False, CONSORTIUM_HOME=tmp_path, **production)
    assert done.returncode == 1
    assert "Set SECRET_KEY and ALLOWED_HOSTS" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_production_writes_mail_to_files_only_when_asked_to(tmp_path):
    settings = {"CONSORTIUM_HOME": tmp_path, "SECRET_KEY": "a key", "ALLOWED_HOSTS": "b.example"}
    done = consortium("serve", check=False, EMAIL_URL="", **settings)
    assert (done.returncode, "Set EMAIL_URL" in done.stderr) == (1, True)
    consortium("sendtestemail", "chair@b.example", EMAIL_URL="files", **settings)
    (letter,) = (tmp_path / "mail").iterdir()
    assert "To: chair@b.example" in letter.read_text()


@pytest.mark.slow
def test_a_configured_production_passes_the_deployment_checks(tmp_path):
    settings = {"SECRET_KEY": secrets.token_urlsafe(50), "ALLOWED_HOSTS": "bench.example"}
    done = consortium(
        "check", "--deploy", "--fail-level=WARNING", CONSORTIUM_HOME=tmp_path, **settings
    )
    assert "no issues (0 silenced)" in done.stdout


@pytest.mark.slow
def test_the_server_starts_without_the_libraries_that_take_seconds_to_import(tmp_path):
    code = "import sys, consortium.wsgi; print(*sys.modules)"
    done = consortium("shell", "--no-imports", "--command", code, CONSORTIUM_HOME=tmp_path)
    loaded = set(done.stdout.split())
    assert "consortium.api.previews" in loaded
    assert not loaded & {"sklearn", "scipy.stats", "pandas", "pyarrow", "torch"}
