import json
from datetime import timedelta

import pytest
from django.utils import timezone

from consortium.members import audit_log
from consortium.members.models import AuditEntry
from consortium.previews import asking, progress
from consortium.previews.models import Preview
from consortium.runs.models import Run
from consortium.runs.submissions import quota, submitting
from consortium.spec.errors import Conflict, Forbidden, Refusal
from consortium.suites.models import SuiteVersion
from tests.support.factories import make_delegate, make_suite, set_bylaws
from tests.support.previews import finish_preview, start_preview
from tests.support.races import at_once

pytestmark = pytest.mark.usefixtures("repository")


@pytest.fixture
def suite(db):
    return make_suite(tasks=2)


def fail(preview, fault):
    Run.objects.filter(pk=preview.estimates.first().run_id).update(
        state="failed", fault=fault, cause="It broke."
    )
    progress.advance()
    preview.refresh_from_db()


def test_previews_have_a_quota_of_their_own_that_renews(suite, vendor):
    set_bylaws(preview_quota=1)
    finish_preview(start_preview(vendor, suite))
    with pytest.raises(quota.OverQuota, match="its 1 previews"):
        asking.ask(vendor, suite, "acme/tiny")
    assert submitting.quota_left(vendor.organisation) == 10

    other = make_delegate(kind="vendor")
    asking.ask(other, suite, "acme/tiny")
    other.organisation.previews.update(created_at=timezone.now() - timedelta(days=31))
    assert asking.quota_left(other.organisation) == 1


@pytest.mark.parametrize(("fault", "left"), [("infrastructure", 30), ("model", 29)])
def test_only_a_failure_of_the_model_spends_quota(suite, vendor, fault, left):
    preview = start_preview(vendor, suite)
    fail(preview, fault)
    assert (preview.state, preview.fault) == ("failed", fault)
    assert preview.cause.endswith(": It broke.")
    assert [row.run.state for row in preview.estimates.all()] == ["failed", "cancelled"]
    assert asking.quota_left(vendor.organisation) == left


def test_asking_again_after_our_fault_gives_a_shared_run_a_fresh_start(suite, vendor):
    fail(start_preview(vendor, suite), "infrastructure")
    again = start_preview(vendor, suite)
    assert [row.run.state for row in again.estimates.all()] == ["queued", "queued"]


def test_cancelling_is_free_and_spares_runs_that_another_preview_needs(suite, vendor):
    other = make_delegate(kind="vendor")
    first, second = start_preview(vendor, suite), start_preview(other, suite)
    runs = Run.objects.filter(purpose="preview")
    with pytest.raises(Forbidden):
        asking.cancel(other, first)
    asking.cancel(vendor, first)
    asking.cancel(vendor, first)
    assert [run.state for run in runs.all()] == ["queued", "queued"]
    asking.cancel(other, second)
    assert [run.state for run in runs.all()] == ["cancelled", "cancelled"]
    assert asking.quota_left(vendor.organisation) == 30


def test_a_refused_request_leaves_nothing(suite, vendor):
    with pytest.raises(Refusal, match="acme/absent"):
        asking.ask(vendor, suite, "acme/absent")
    with pytest.raises(Forbidden, match="not yet admitted"):
        asking.ask(make_delegate(admitted=False), suite, "acme/tiny")
    SuiteVersion.objects.update(closes_at=timezone.now())
    with pytest.raises(Conflict, match="not open"):
        asking.ask(vendor, SuiteVersion.objects.get(), "acme/tiny")
    assert not Preview.objects.exists()


def test_the_public_log_names_neither_the_model_nor_who_asked(suite, vendor):
    asking.ask(vendor, suite, "acme/tiny")
    entry = json.dumps(audit_log.public_fields(AuditEntry.objects.get(act="preview.asked")))
    assert "acme" not in entry
    assert vendor.organisation.slug not in entry


@pytest.mark.django_db(transaction=True)
def test_two_requests_and_two_ticks_at_once_make_one_preview(suite, vendor):
    outcomes = at_once(*[lambda: asking.ask(vendor, suite, "acme/tiny")] * 2)
    assert sorted(new for _, new in outcomes) == [False, True]
    at_once(progress.advance, progress.advance)
    assert Preview.objects.get().estimates.count() == 2
