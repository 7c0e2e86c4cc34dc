import json

import pytest

from consortium.members import tokens
from consortium.operations.tick import tick
from consortium.runs.models import Submission
from consortium.spec.commandline import run_subcommand
from tests.support import factories as make
from tests.support.environment import free_port
from tests.support.processes import consortium


@pytest.fixture
def remote(site, hub, monkeypatch, capsys):
    hub.add_model("acme/tiny", make.model_files())
    make.make_suite("1.0", tasks=2, reference_skill=0.25)
    monkeypatch.setenv("CONSORTIUM_URL", site)
    monkeypatch.setenv("CONSORTIUM_TOKEN", tokens.issue(make.make_delegate(kind="vendor"), "ci"))

    def run(*arguments):
        capsys.readouterr()
        status = run_subcommand(
            "consortium", "consortium.commands", "remote", [*map(str, arguments)]
        )
        return status, *capsys.readouterr()

    return run


def submitted(remote):
    status, out, _ = remote("submit", "acme/tiny", "--json")
    assert status == 0
    return Submission.objects.get(pk=json.loads(out)["id"])


def test_a_vendor_checks_submits_watches_and_fetches(remote, tmp_path):
    assert "can run: gpt2, 1,000 parameters" in remote("check", "acme/tiny")[1]
    submission = submitted(remote)
    assert remote("watch", submission.pk, "--timeout", 0.01)[0] == 5

    result = make.finish_submission(submission, skill=0.5)
    status, out, _ = remote("submit", "acme/tiny", "--watch")
    assert (status, out.splitlines()[0]) == (0, "acme/tiny on suite 1.0: ratio 2.0000")
    assert remote("result", result.pk, "--min-ratio", 2.5)[0] == 6
    assert remote("result", result.pk, "--bundle", tmp_path / "bundle.zip")[0] == 0
    assert run_subcommand("", "consortium.commands", "verify", [str(tmp_path / "bundle.zip")]) == 0


@pytest.mark.parametrize(("fault", "status"), [("model", 3), ("infrastructure", 4)])
def test_the_exit_status_says_whose_fault_a_failure_is(remote, fault, status):
    submission = submitted(remote)
    submission.runs.update(state="failed", fault=fault, cause="It broke.\x1b[2J")
    tick()
    seen, _, error = remote("watch", submission.pk)
    assert seen == status
    assert "It broke." in error
    assert "\x1b" not in error
    assert remote("retry", submission.pk)[0] == (0 if fault == "infrastructure" else 1)


def test_a_cancelled_submission_ends_the_watch(remote):
    submission = submitted(remote)
    assert remote("logs", submission.pk)[1] == "No run has started yet.\n"
    assert remote("cancel", submission.pk)[0] == 0
    assert remote("watch", submission.pk)[0] == 1


def test_refusals_and_outages_name_their_cause(remote, monkeypatch):
    status, out, _ = remote("check", "acme/absent", "--json")
    assert (status, json.loads(out)["error"]["code"]) == (1, "missing")
    assert remote("result", "x", "--url", f"http://127.0.0.1:{free_port()}")[0] == 4
    monkeypatch.delenv("CONSORTIUM_TOKEN")
    assert "Set CONSORTIUM_TOKEN" in remote("check", "acme/tiny")[2]


def test_it_starts_without_any_heavy_library():
    imports = consortium("remote", "--help", PYTHONPROFILEIMPORTTIME=1).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "httpx2" in loaded
    assert not loaded & {"django", "torch", "numpy", "pydantic"}
