import os
import subprocess
import sys

import pytest

from consortium.spec.release import release
from tests.support.environment import free_port


def consortium(*arguments, **variables):
    inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    command = [sys.executable, "-m", "consortium", *arguments]
    return subprocess.run(command, env=inherited | variables, capture_output=True, text=True)


def test_the_version_is_this_products():
    assert consortium("--version").stdout == f"{release()}\n"


@pytest.mark.parametrize("reachable", [True, False])
def test_a_database_that_is_not_ready_gives_one_line_that_says_what_to_do(tmp_path, reachable):
    variables = {
        "CONSORTIUM_HOME": str(tmp_path),
        "SECRET_KEY": "a key",
        "ALLOWED_HOSTS": "localhost",
        "EMAIL_URL": "files",
    }
    if not reachable:
        variables["DATABASE_URL"] = f"postgres://nobody@127.0.0.1:{free_port()}/none"
    ended = consortium("load_suite", "demo", **variables)
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1
    assert ("consortium migrate" if reachable else "DATABASE_URL") in line


def test_output_that_nobody_reads_any_more_is_no_error_to_show(tmp_path):
    (table := tmp_path / "scores.csv").write_text("model,a\nsmall,0.2\nlarge,0.4\n")
    command = [sys.executable, "-m", "consortium", "score", table, "--reference", "small"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
