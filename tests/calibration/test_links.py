import pytest
from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from consortium.calibration import links, panels
from consortium.calibration.models import Link, Panel
from consortium.members.models import AuditEntry
from consortium.results import visibility
from consortium.results.models import Result
from consortium.results.review import corrections
from consortium.runs import evidence
from consortium.runs.models import Run
from consortium.spec import grading
from consortium.spec.errors import Conflict, Forbidden, Refusal
from consortium.suites.models import SuiteVersion
from tests.support import factories
from tests.support.linked_suites import (
    abilities,
    first_version,
    model_of,
    queued_panel_runs,
    rank,
    run_panels,
    version,
)

pytestmark = pytest.mark.django_db


@pytest.fixture(scope="module")
def two_versions(django_db_setup, django_db_blocker):
    """Publishing six models is most of a test's time, so these tests share them."""
    with django_db_blocker.unblock(), transaction.atomic():
        version("2.0", "bcd", first_version())
        yield
        transaction.set_rollback(True)


@pytest.fixture
def new(two_versions):
    return SuiteVersion.objects.get(slug="2.0")


@pytest.mark.slow
def test_a_link_is_frozen_with_its_data_method_and_error(new, django_assert_max_num_queries):
    link = run_panels().link
    assert (link.refusal, link.method, link.data.shared) == ("", "task-regression-1", ("b", "c"))
    assert 0 < link.backward_error < 0.05
    assert 0 < link.forward_error < 0.05
    assert link.data.panel[-1].new == {"b": 0.8, "c": 0.75, "d": 0.7}
    assert AuditEntry.objects.get(act="link.frozen").details["data"] == link.data.digest()
    assert visibility.ranked(new).count() == 1, "a panel run puts no model on the board"
    with pytest.raises(IntegrityError, match="permanent"), transaction.atomic():
        Link.objects.update(backward_error=0)
    advisory_lock = 1 if connection.vendor == "postgresql" else 0
    with django_assert_max_num_queries(6 + advisory_lock):
        links.advance()


@pytest.mark.slow
def test_a_poor_fit_is_refused_and_stays_so_until_the_bylaws_ease(new):
    erratic = {0.4: 0.9, 0.5: 0.05, 0.6: 0.8, 0.7: 0.1, 0.8: 0.7}
    assert "too poor" in run_panels(erratic.get).link.refusal
    assert run_panels().revision == 1
    factories.set_bylaws(max_link_error=0.99)
    assert run_panels().reason == "The bylaws on links were eased."


def test_a_model_that_fails_is_dropped_and_a_cancelled_run_is_queued_again(new):
    links.advance()
    queued_panel_runs().filter(model=model_of(0.5)).update(state="failed", fault="model")
    queued_panel_runs().filter(model=model_of(0.6)).update(state="cancelled")
    panel = run_panels()
    assert (panel.revision, panel.status, len(panel.link.data.panel)) == (1, "linked", 5)
    assert [(row.model, row.task) for row in panel.link.data.dropped] == [("acme/ability-0.5", "d")]


def test_a_discarded_run_brings_a_new_revision_and_the_old_one_stands_meanwhile(new):
    first = run_panels()
    first.runs.filter(model=model_of(0.5), task__name="d").update(discarded_at=timezone.now())
    links.advance()
    assert (Panel.objects.in_force().get(), queued_panel_runs().count()) == (first, 1)
    second = run_panels()
    assert (second.revision, Panel.objects.in_force().get()) == (2, second)
    assert second.reason == "A panel model's run is no longer trusted."
    assert run_panels() == second


def test_a_run_that_is_graded_again_brings_a_new_revision(new, monkeypatch):
    run = run_panels().runs.get(model=model_of(0.5), task__name="d")
    monkeypatch.setattr(grading, "GRADER_VERSION", grading.GRADER_VERSION + 1)
    Run.objects.filter(pk=run.pk).update(grading=evidence.grade(run, evidence.report_of(run)))
    second = run_panels()
    assert (second.revision, second.reason) == (2, "A panel model's run was graded again.")


def test_a_repeat_or_a_correction_from_the_same_runs_brings_no_revision(new):
    first = run_panels()
    assert rank(new.previous, 0.6).standing == "repeat"
    assert run_panels() == first
    corrections.correct(visibility.ranked(new.previous).get(model=model_of(0.6)), "A misprint.")
    assert run_panels() == first


def test_a_model_taken_off_the_board_leaves_the_panel(new):
    run_panels()
    Result.objects.filter(model=model_of(0.8)).update(unranked_at=timezone.now())
    assert abilities(run_panels()) == [0.3, 0.4, 0.5, 0.6, 0.7]
    latest = run_panels()
    assert (latest.revision, latest.reason) == (2, "A panel model was taken off the board.")


def test_only_the_chair_refits_and_the_new_panel_reaches_the_newer_models(new):
    chair = factories.make_delegate(chair=True)
    run_panels()
    rank(new, 0.9)
    with pytest.raises(Forbidden):
        panels.refit(factories.make_delegate(), new, "Stronger models")
    with pytest.raises(Refusal, match="reason"):
        panels.refit(chair, new, " ")
    with pytest.raises(Conflict, match="none to refit"):
        panels.refit(chair, new.previous, "Stronger models")
    assert max(abilities(panels.refit(chair, new, "Stronger models"))) == 0.9
    assert [run.task.name for run in queued_panel_runs()] == ["a"]
    with pytest.raises(Conflict, match="still running"):
        panels.refit(chair, new, "Again")


def test_a_refit_tries_again_what_failed_through_our_fault_but_not_the_models(new):
    links.advance()
    for ability, fault in [(0.5, "model"), (0.6, "infrastructure")]:
        queued_panel_runs().filter(model=model_of(ability)).update(state="failed", fault=fault)
    assert "it has 4" in run_panels().link.refusal
    panels.refit(factories.make_delegate(chair=True), new, "The disk is mended")
    panel = run_panels()
    assert (abilities(panel), panel.status) == ([0.3, 0.4, 0.6, 0.7, 0.8], "linked")
