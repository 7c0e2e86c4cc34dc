import json
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.utils import timezone

from consortium.console.commandline import run_subcommand
from consortium.members import tokens
from consortium.operations.tick import tick
from consortium.previews import progress
from consortium.previews.models import Preview
from consortium.runs.models import Submission
from consortium.suites.models import SuiteVersion
from tests.support import factories as make
from tests.support.environment import free_port
from tests.support.launches import evidence_parts, zipped
from tests.support.previews import finish_preview
from tests.support.servers.processes import consortium
from tests.support.stand_ins.simulated_workers import SimulatedWorker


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


def test_a_vendor_gives_a_day_and_reads_its_submissions_and_ledger(remote):
    assert "needs 2 new of 2 runs, and costs 1 of the 10" in remote("check", "acme/tiny")[1]
    submission, day = submitted(remote), timezone.now().date() + timedelta(days=30)
    status, out, _ = remote("submit", "acme/tiny", "--publish-after", day)
    assert status == 0 and f"not be published before {day:%-d %B %Y}, 00:00 UTC" in out
    assert f"{submission.pk}" in remote("list")[1] and "on 1.0: queued" in remote("list")[1]
    SimulatedWorker().take()
    assert "on 1.0: running" in remote("list")[1]
    assert remote("quota")[1].endswith("It is run on every task.\n9 of 10 submissions left.\n")


def test_a_vendor_carries_a_model_over(remote):
    make.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    result = make.finish_submission(submitted(remote), skill=0.2)
    newer = make.make_suite("2.0", [*result.suite.ordered_tasks(), make.make_task()])
    assert remote("carry", result.pk)[0] == 0
    assert newer.submissions.get(carried=True).model == result.model


def test_a_vendor_asks_for_a_preview_and_waits_for_it(remote, monkeypatch):
    def work(seconds):
        progress.advance()
        finish_preview(Preview.objects.get())

    assert remote("preview", "acme/tiny", "--timeout", 0.01)[0] == 5
    monkeypatch.setattr("consortium.commands.remote.time", Mock(sleep=work, monotonic=lambda: 0))
    status, out, _ = remote("preview", "acme/tiny", "--watch")
    assert (status, out.count("before training")) == (0, 2) and "not a result" in out


def test_a_launch_is_scheduled_renamed_and_released_only_by_name(remote, hub):
    make.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    hub.add_model("acme/one", make.model_files())
    id = json.loads(remote("submit", "acme/tiny", "--hold", "--json")[1])["id"]
    assert "no result to withdraw" in remote("withdraw", id)[2]
    result = make.finish_submission(Submission.objects.get(pk=id))
    status, _, said = remote("release", id)
    assert status == 1 and "--now" in said

    day = timezone.now() + timedelta(days=30)
    assert "onne is not public" in remote("release", id, "--model=acme/onne", "--at", day.date())[1]
    said = remote("release", id, "--model", "acme/one")[1]
    assert "acme/one." in said and f"{day:%-d %B %Y}, 00:00 UTC" in said
    assert "Declaration: Saw one." in remote("amend", id, "--trained-on-suite", "Saw one.")[1]
    assert not tick() and remote("list")[1].count(": Awaiting its launch, ratio") == 1
    assert remote("release", id, "--now")[0] == 0 and not tick()
    assert f"acme/one@{hub.repositories['model', 'acme/one'].main[:7]}" in remote("list")[1]
    assert "Published" in remote("result", result.pk)[1]
    assert "neither withdrawn nor changed" in remote("withdraw", id)[2]


def test_a_self_run_is_sent_found_renamed_and_withdrawn(remote, tmp_path):
    parts = evidence_parts(SuiteVersion.objects.get(), make.make_model("own"))
    (file := tmp_path / "evidence.zip").write_bytes(zipped(parts).read())
    assert "--now" in remote("submit", "--evidence", file)[2]
    day = timezone.now() + timedelta(days=30)
    remote("submit", "--evidence", file, "--publish-after", day.date())
    id = remote("list", "--self-runs")[1].split()[0]
    said = remote("amend", id, "--name", "Acme One")[1]
    assert said.startswith("Acme One") and f"listed from {day:%-d %B %Y}" in said
    assert remote("withdraw", id)[0] == 0 and "withdrawn" in remote("list", "--self-runs")[1]
    assert "It is listed from" in remote("submit", "--evidence", file, "--now")[1]
