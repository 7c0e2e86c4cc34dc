"""What the migrations make of the audits and models that release 0.2.0 stored."""

from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from consortium.core import triggers
from consortium.governance.models import Proposal
from consortium.operations.tick import tick
from consortium.results import audits
from consortium.results.models import Audit, Objection, Result
from consortium.runs.models import HubModel, Run
from tests.support import factories as make
from tests.support.stand_ins.simulated_workers import SimulatedWorker

pytestmark = pytest.mark.django_db
MIGRATIONS = ("runs.0008_fingerprint_stored_models", "results.0004_audit_states_of_stored_results")


def upgrade():
    for app, name in (each.split(".") for each in MIGRATIONS):
        import_module(f"consortium.{app}.migrations.{name}").fill(apps, None)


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
