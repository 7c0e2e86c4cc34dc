"""What the migrations make of the rows that earlier releases stored."""

from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.models import F

from consortium.core import triggers
from consortium.results import issuing
from consortium.runs.execution import attempts
from consortium.runs.models import Attempt, Device, Hold, HubModel, QueueState, Run, Submission
from consortium.runs.submissions import completion, planning, submitting
from tests.support import factories as make
from tests.support.factories import make_submission, make_suite
from tests.support.stand_ins.simulated_workers import SimulatedWorker, let_pass

pytestmark = pytest.mark.django_db
fill = import_module("consortium.runs.migrations.0003_rows_of_the_first_release").fill


@pytest.fixture
def submission():
    triggers.drop_triggers()  # As during any migration. The test's rollback puts them back.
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
    assert submitting.quota_left(submission.organisation) == 9
    fill(apps, None)
    assert submitting.quota_left(submission.organisation) == 10


@pytest.mark.parametrize(("procedure", "final"), [(1, False), (2, True)])
def test_a_model_stays_blamed_only_by_a_worker_that_checked_itself(submission, procedure, final):
    submission.runs.update(state="failed", fault="model", procedure=procedure)
    completion.settle()
    import_module("consortium.runs.migrations.0012_blame_needs_a_self_check").fill(apps, None)
    submission.refresh_from_db()
    completion.resubmit(submission.delegate, submission)
    assert submission.state == ("failed" if final else "queued")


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


def test_the_stored_runs_of_held_and_private_models_become_secret(submission):
    suite, holder = submission.suite, make.make_delegate(kind="vendor")

    def stored(model=None, delegate=holder, held=True):
        """Its one run, shared with whoever else asks, as release 0.2.0 made it."""
        made = make_submission(suite, model, delegate)
        if held:
            Hold.objects.create(submission=made)
        return made.runs.get()

    waiting, private = stored(), stored(make.make_model(private=True))
    finished, shared, launched = (make.finish_run(stored()) for _ in range(3))
    audit = planning.replicate(finished, Run.Mode.RETEST)
    stored(shared.model, make.make_delegate(), held=False)
    issuing.publish(make.finish_submission(launched.submissions.get()))
    previewed = planning.ensure_run(
        private.model,
        private.task,
        suite.protocol,
        0,
        "preview",
        holder.organisation,
        mode="direct",
    )
    stranger = SimulatedWorker()
    Device.objects.update(offer=waiting)

    name = "0010_keep_held_runs_secret"
    then = MigrationLoader(connection).project_state(("runs", name)).apps
    import_module(f"consortium.runs.migrations.{name}").fill(then, None)
    secret = Run.objects.filter(secret_to=holder.organisation)
    assert set(secret) == {waiting, private, finished, audit, previewed}
    assert Device.objects.get().offer is None
    assert stranger.work() == submission.runs.get()
    assert stranger.take().original in (shared, launched)
    rivals = make_submission(suite, finished.model).runs.get()
    assert (rivals.state, rivals.secret_to) == ("queued", None)


@pytest.mark.django_db
def test_a_stored_attempt_enters_the_ledger_with_its_device_and_its_end():
    make_submission(make_suite(tasks=1))
    SimulatedWorker(device="cuda:0,1", description="2 × H100").work(seconds=60)
    Attempt.objects.update(kind="", parts=1, heard_at=F("started_at"))
    import_module("consortium.runs.migrations.0016_clocks_of_stored_attempts").fill(apps, None)
    attempt = Attempt.objects.get()
    assert (attempt.kind, attempt.parts, attempt.heard_at) == ("H100", 2, attempt.ended_at)
