from datetime import timedelta

import pytest
from django.utils import timezone

from consortium.members import organisations
from consortium.members.models import AuditEntry, OutboxMail
from consortium.runs.models import Run, Submission
from consortium.runs.submissions import planning, quota, submitting
from consortium.spec.errors import Conflict, Forbidden
from consortium.suites import versions
from tests.support.factories import (
    bearer,
    make_delegate,
    make_protocol,
    make_suite,
    make_task,
    model_files,
    set_bylaws,
)
from tests.support.races import at_once

pytestmark = pytest.mark.django_db


@pytest.fixture
def suite():
    return make_suite("1.0", tasks=2)


@pytest.fixture
def vendor():
    return make_delegate(kind="vendor")


@pytest.fixture
def repository(hub):
    return hub.add_model("acme/tiny", model_files())


def test_the_pinned_commit_runs_after_main_moves(suite, vendor, repository):
    pinned = repository.main
    submission = submitting.submit(vendor, suite, "acme/tiny").submission
    repository.commit({"README.md": "moved"})
    assert [planning.job_for(run).model.revision for run in submission.runs.all()] == [pinned] * 2


def test_a_retried_post_is_one_submission(client, suite, vendor, repository):
    body, headers = {"model": "acme/tiny", "suite": "1.0"}, bearer(vendor)
    first, second = (
        client.post("/api/v1/submissions", body, "application/json", headers=headers)
        for _ in range(2)
    )
    assert (first.status_code, second.status_code) == (201, 200)
    assert first.json() == second.json()
    assert first.json()["revision"] == repository.main


@pytest.mark.django_db(transaction=True)
def test_identical_submissions_at_once_are_one(suite, vendor, repository):
    outcomes = at_once(*[lambda: submitting.submit(vendor, suite, "acme/tiny")] * 4)
    assert sorted(new for _, new, _ in outcomes) == [False, False, False, True]
    assert Run.objects.filter(model__hub_id="acme/tiny").count() == 2


def test_submitting_anothers_model_spends_only_ones_own_quota(suite, vendor, repository):
    rival = make_delegate()
    theirs = submitting.submit(rival, suite, "acme/tiny").submission
    assert submitting.quota_left(rival.organisation) == 9
    assert submitting.quota_left(vendor.organisation) == 10
    own, new, _ = submitting.submit(vendor, suite, "acme/tiny")
    assert new
    assert set(own.runs.all()) == set(theirs.runs.all())


def test_the_quota_is_enforced_and_renews(hub, suite, vendor, repository):
    set_bylaws(submission_quota=1)
    hub.add_model("acme/other", model_files())
    submitting.submit(vendor, suite, "acme/tiny")
    with pytest.raises(quota.OverQuota, match="used its 1 submissions"):
        submitting.submit(vendor, suite, "acme/other")
    Submission.objects.update(created_at=timezone.now() - timedelta(days=31))
    assert submitting.submit(vendor, suite, "acme/other").new


def test_a_submission_waits_out_a_hub_outage_at_no_cost(hub, suite, vendor, repository):
    hub.fail(503)
    good = submitting.submit(vendor, suite, "acme/tiny").submission
    bad = submitting.submit(vendor, suite, "acme/absent").submission
    twin = submitting.submit(vendor, suite, "acme/tiny", repository.main).submission
    assert submitting.submit(vendor, suite, "ACME/tiny") == (good, False, "")
    submitting.retry_intake()
    assert Submission.objects.filter(state="checking").count() == 3

    hub.recover()
    submitting.retry_intake()
    for submission in (good, bad, twin):
        submission.refresh_from_db()
    assert (good.state, good.runs.count()) == ("queued", 2)
    assert (bad.state, twin.state) == ("refused", "refused")
    assert "not on the Hub" in OutboxMail.objects.get(subject__contains="absent").body
    assert submitting.quota_left(vendor.organisation) == 9


def test_a_closed_suite_and_a_suspended_vendor_are_refused(suite, vendor, repository):
    versions.close(suite, timezone.now())
    with pytest.raises(Conflict, match="not open"):
        submitting.submit(vendor, suite, "acme/tiny")
    organisations.suspend(vendor.organisation)
    with pytest.raises(Forbidden, match="suspended"):
        submitting.submit(vendor, make_suite(), "acme/tiny")


@pytest.mark.slow
def test_a_run_is_reused_only_for_the_same_commit_task_protocol_and_seed(vendor, repository):
    kept, dropped, added = (make_task() for _ in range(3))

    def runs(suite):
        return set(submitting.submit(vendor, suite, "acme/tiny").submission.runs.all())

    first_suite = make_suite(tasks=[kept, dropped])
    first = runs(first_suite)
    assert [run.task for run in first & runs(make_suite(tasks=[kept, added]))] == [kept]
    assert not first & runs(make_suite(tasks=[kept], protocol=make_protocol(seeds=[1])))
    assert not first & runs(make_suite(tasks=[make_task(kept.name, test=41)]))
    repository.commit({"README.md": "moved"})
    assert not first & runs(first_suite)


def test_the_audit_log_does_not_name_the_model(client, suite, vendor, repository):
    submitting.submit(vendor, suite, "acme/tiny")
    assert "acme/tiny" in AuditEntry.objects.get(act="submission.made").sealed["model"]
    for path in ("/audit/", "/api/v1/audit"):
        page = client.get(path).text
        assert "submission.made" in page or "made a submission" in page
        assert "tiny" not in page


def test_the_form_shows_a_refusal_and_keeps_what_was_typed(client, suite, vendor, repository):
    client.force_login(vendor, "django.contrib.auth.backends.ModelBackend")
    typed = {"model": "acme/<b>", "suite": "1.0", "trained_on_suite": "Saw task one"}
    page = client.post("/submit/", typed).text
    assert "is not a Hugging Face Hub model" in page
    assert "Saw task one" in page
    assert "<b>" not in page
    response = client.post("/submit/", typed | {"model": "acme/tiny"})
    assert response.url == f"/submissions/{vendor.submissions.get().pk}/"


def test_a_check_spends_nothing_and_an_unknown_suite_names_the_open_ones(
    client, suite, vendor, repository
):
    def post(path, **body):
        return client.post(path, body, "application/json", headers=bearer(vendor)).json()

    assert post("/api/v1/checks", model="acme/tiny")["parameters"] == 1000
    error = post("/api/v1/submissions", model="acme/tiny", suite="9")["error"]
    assert error["message"].endswith("Open for submissions: 1.0.")
    assert not vendor.submissions.exists()
