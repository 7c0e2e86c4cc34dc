"""What the migrations make of the results, audits and models that earlier releases stored."""

from importlib import import_module

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from consortium.core import triggers
from consortium.governance.models import Proposal
from consortium.launches import holding, launching
from consortium.operations.tick import tick
from consortium.results import audits, visibility
from consortium.results.models import Audit, Objection, Result
from consortium.results.review import corrections, period
from consortium.runs.models import HubModel, Run
from consortium.runs.submissions import holds
from tests.support import factories as make
from tests.support.stand_ins.simulated_workers import SimulatedWorker

pytestmark = pytest.mark.django_db
MIGRATIONS = ("runs.0008_fingerprint_stored_models", "results.0004_audit_states_of_stored_results")


def upgrade():
    for app, name in (each.split(".") for each in MIGRATIONS):
        then = MigrationLoader(connection).project_state((app, name)).apps
        import_module(f"consortium.{app}.migrations.{name}").fill(then, None)


@pytest.fixture
def result():
    triggers.drop_triggers()  # As during any migration. The test's rollback puts them back.
    result = make.publish(make.make_suite(tasks=1), skill=0.9)
    Result.objects.update(audit_state="unchecked", audit_state_at=None)
    return result


def state_of(result):
    return Result.objects.get(pk=result.pk).audit_state


def test_stored_models_get_the_fingerprint_that_intake_gives(result):
    fingerprints = dict(HubModel.objects.values_list("pk", "weights"))
    HubModel.objects.update(weights="")
    upgrade()
    assert dict(HubModel.objects.values_list("pk", "weights")) == fingerprints
    assert state_of(result) == "checked"


@pytest.mark.slow
def test_a_workers_repeat_of_its_own_run_is_no_check_and_none_is_left_to_it(result):
    own, waiting = (each.run for each in audits.of(result))
    Run.objects.filter(pk=own.pk).update(worker=own.original.worker)
    Run.objects.filter(pk=waiting.pk).update(state="queued", not_by=[], worker=None)
    Audit.objects.filter(run=waiting).update(outcome="pending", concluded_at=None)
    upgrade()
    assert state_of(result) == "unchecked"
    assert Run.objects.get(pk=waiting.pk).not_by == [own.original.worker_id]


def test_a_mismatch_whose_objection_had_lapsed_is_taken_up_again(result):
    audit, then = audits.of(result).first(), timezone.now()
    Audit.objects.filter(pk=audit.pk).update(outcome="different")
    ended = {"state": "lapsed", "lapses_at": then, "closed_at": then, "delays_publication": True}
    Objection.objects.create(result=result, audit=audit, rule="repeatable", **ended)
    upgrade()
    assert not tick() and not tick()
    assert state_of(result) == "disputed" and Proposal.objects.get().status == "voting"
    assert SimulatedWorker().take() is None and not tick()
    assert audits.of(result).filter(reason="dispute").count() == 1


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_members_see_the_same_results_once_the_held_flag_is_gone():
    suite, vendor = make.make_suite(tasks=1), make.make_delegate(kind="vendor")

    def held():
        holds.place(submission := make.make_submission(suite, delegate=vendor))
        return make.finish_submission(submission)

    untouched, replaced, withdrawn_in_review, waiting, withdrawn = (held() for _ in range(5))
    replacement = corrections.correct(replaced, "A new grader.")
    for result in (replacement, withdrawn_in_review):
        holding.open_review(vendor, result.submission)
    launching.advance()
    for result in (waiting, withdrawn):
        holding.open_review(vendor, result.submission)
    for result in (withdrawn_in_review, withdrawn):
        period.withdraw(vendor, result)
    hidden = {each.pk for each in (untouched, replaced, waiting, withdrawn)}

    try:
        call_command("migrate", "runs", "0012", verbosity=0)
        with connection.cursor() as cursor:
            cursor.execute("SELECT id FROM results_result WHERE held")
            assert {pk for (pk,) in cursor.fetchall()} == hidden
    finally:
        call_command("migrate", verbosity=0)
    seen = visibility.visible_to(make.make_delegate())
    assert {each.pk for each in Result.objects.exclude(pk__in=seen)} == hidden
    launching.advance()
    assert set(visibility.under_review()) == {replacement, waiting}
