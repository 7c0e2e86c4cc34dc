import pytest

from consortium.calibration import links
from consortium.calibration.models import Link, Panel
from consortium.runs.models import Run
from tests.support import factories
from tests.support.linked_suites import (
    abilities,
    first_version,
    model_of,
    queued_panel_runs,
    rank,
    run_panels,
    skills,
    version,
)
from tests.support.races import at_once

pytestmark = pytest.mark.django_db


@pytest.mark.slow
def test_a_release_names_a_spread_panel_and_queues_only_the_missing_runs():
    old = first_version((0.4, 0.45, 0.5, 0.55, 0.6, 0.7))
    factories.set_bylaws(panel_size=4, min_panel_size=4)
    version("2.0", "bcd", old)
    links.advance()
    links.advance()
    panel = Panel.objects.get()
    assert (abilities(panel), panel.status) == ([0.3, 0.45, 0.55, 0.7], "running")
    assert [run.task.name for run in queued_panel_runs()] == ["d"] * 3


@pytest.mark.slow
def test_a_model_under_review_is_never_named():
    old = first_version((0.8,))
    factories.set_bylaws(review_days=14)
    factories.finish_submission(factories.make_submission(old, model_of(0.95)), skills(0.95), 0.5)
    version("2.0", "bcd", old)
    assert max(abilities(run_panels())) == 0.8


@pytest.mark.slow
def test_a_protocol_change_shares_no_task():
    version("2.0", "abc", first_version(), protocol=factories.make_protocol(batch_size=16))
    links.advance()
    assert queued_panel_runs().count() == 5 * 3
    link = run_panels(lambda ability: skills(ability**0.9 - 0.04)).link
    assert (link.refusal, link.data.shared) == ("", ())
    assert link.data.panel[-1].new["b"] != link.data.panel[-1].old["b"]


def test_a_task_that_keeps_its_name_but_not_its_items_is_not_shared():
    old = first_version(())
    tasks = [factories.make_task("a", test=100), factories.make_task("b", test=60)]
    assert links.shared_tasks(old, factories.make_suite("2.0", tasks, previous=old)) == ["a"]


@pytest.mark.slow
def test_too_small_a_panel_is_refused_unrun_and_tried_again_once_it_can_be_larger():
    old = first_version((0.4, 0.5))
    new = version("2.0", "bcd", old)
    assert "needs 5 models" in run_panels().link.refusal
    assert "it has 3" in Link.objects.get().refusal
    assert not Run.objects.filter(purpose="panel").exists()
    rank(old, 0.6)
    assert run_panels().revision == 1
    rank(new, 0.7)
    panel = run_panels()
    assert (panel.revision, panel.status, len(panel.link.data.panel)) == (2, "linked", 5)


@pytest.mark.django_db(transaction=True)
def test_two_ticks_at_once_name_one_panel_and_freeze_one_link():
    version("2.0", "bcd", first_version(()))
    at_once(links.advance, links.advance)
    assert (Panel.objects.count(), Link.objects.count()) == (1, 1)
