import os
import pkgutil
import re
import subprocess
import sys
from importlib import import_module

import pytest
from django.core.management import get_commands

from consortium import commands
from consortium.console.commandline import names_in
from consortium.spec.release import release
from tests.support.environment import free_port
from workers import commands as worker_commands


def consortium(*arguments, program="consortium", **variables):
    inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    command = [sys.executable, "-m", program, *arguments]
    return subprocess.run(command, env=inherited | variables, capture_output=True, text=True)


def imports_of(*arguments, **options):
    ended = consortium(*arguments, PYTHONPROFILEIMPORTTIME="1", **options)
    return ended, set(re.findall(r"^import time:.*\| +(\S+)$", ended.stderr, re.MULTILINE))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    variables = {"CONSORTIUM_HOME": str(tmp_path_factory.mktemp("home"))}
    assert consortium("migrate", **variables).returncode == 0
    return variables


def subcommands_in(package):
    names = {module.name for module in pkgutil.iter_modules(package.__path__)}
    return {
        name for name in names if hasattr(import_module(f"{package.__name__}.{name}"), "configure")
    }


def test_the_help_lists_each_of_our_commands_once_and_of_djangos_only_migrate():
    managing = {name for name, app in get_commands().items() if app.startswith("consortium.")}
    assert sorted(names_in(commands.GROUPS)) == sorted(
        {*subcommands_in(commands), *managing, "migrate"}
    )
    assert sorted(names_in(worker_commands.GROUPS)) == sorted(subcommands_in(worker_commands))


@pytest.mark.parametrize("arguments", [[], ["help"], ["--help"]])
@pytest.mark.parametrize(
    ("program", "package"), [("consortium", commands), ("workers", worker_commands)]
)
def test_the_help_loads_no_library(program, package, arguments):
    ended, imported = imports_of(*arguments, program=program)
    assert ended.returncode == 0
    assert re.findall(r"^  (\w+)", ended.stdout, re.MULTILINE) == names_in(package.GROUPS)
    assert "argparse" in imported
    assert not imported & {"django", "pydantic", "numpy", "torch"}


@pytest.mark.slow
def test_the_help_of_a_command_shows_its_own_flags_only(home):
    shown = consortium("help", "grant_operator", **home).stdout
    assert set(re.findall(r"--[\w-]+", shown)) == {"--help", "--revoke"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [["worker", "add", "one"], ["found", "absent.yaml"], ["tick", "--check"]]
)
def test_an_operators_command_loads_neither_the_pages_nor_the_statistics(home, arguments):
    _, imported = imports_of(*arguments, **home)
    assert "consortium.core.lock" in imported
    assert not imported & {"consortium.api.root", "scipy", "sklearn", "pyarrow"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "line"),
    [
        (
            ["grant_operator", "a@b"],
            1,
            "consortium grant_operator: No delegate has the address a@b.",
        ),
        (["migrate", "nope"], 1, "consortium migrate: No installed app with label 'nope'."),
        (["verfy"], 2, "consortium: There is no command 'verfy'. Did you mean 'verify'?"),
    ],
)
def test_a_refusal_is_one_line_that_begins_with_the_command(home, arguments, status, line):
    ended = consortium(*arguments, **home)
    assert (ended.returncode, ended.stderr) == (status, f"{line}\n")


@pytest.mark.slow
def test_djangos_commands_run_though_they_are_not_listed(home):
    assert "no issues" in consortium("check", **home).stdout


def test_the_version_is_this_products():
    assert consortium("--version").stdout == f"{release()}\n"


@pytest.mark.slow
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
