"""What the migration makes of the rows that release 0.1.0 stored."""

from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection

from consortium import permanence
from consortium.runs import attempts, completion, submissions
from consortium.runs.models import Attempt, HubModel, QueueState, Run, Submission
from tests.support.factories import make_submission, make_suite
from tests.support.simulated_workers import SimulatedWorker, let_pass

pytestmark = pytest.mark.django_db
fill = import_module("consortium.runs.migrations.0003_rows_of_the_first_release").fill


@pytest.fixture
def submission():
    permanence.drop_triggers()  # As during any migration. The test's rollback puts them back.
    return make_submission(make_suite(tasks=1))


def test_ended_runs_get_their_release_and_sizes_are_counted_again(submission):
    Run.objects.update(release="", procedure=None)
    fill(apps, None)
    found = set(Run.objects.values_list("state", "release", "procedure"))
    assert found == {("done", "0.1.0", 1), ("queued", "", None)}
    assert not HubModel.objects.filter(counted=True).exists()


def test_a_vendor_whose_repository_was_private_is_no_longer_charged(submission):
    cause = "acme/tiny has been deleted, disabled or made private."
    submission.runs.update(state="failed", fault="model", cause=cause)
    completion.settle()
    assert submissions.quota_left(submission.organisation) == 9
    fill(apps, None)
    assert submissions.quota_left(submission.organisation) == 10


def test_the_time_that_the_upgrade_takes_costs_no_lease(submission):
    worker = SimulatedWorker()
    worker.take()
    let_pass(3600)
    QueueState.objects.all().delete()
    fill(apps, None)
    attempts.expire_leases()
    assert (Attempt.objects.get().outcome, worker.report().status_code) == ("", 204)


@pytest.mark.skipif(connection.vendor != "postgresql", reason="only PostgreSQL stored such a date")
def test_a_date_that_could_not_be_read_back_is_dropped(submission):
    query = "UPDATE runs_submission SET publish_after = '0001-01-01T00:00:00+01:00'"
    connection.cursor().execute(query)
    fill(apps, None)
    assert {each.publish_after for each in Submission.objects.all()} == {None}
