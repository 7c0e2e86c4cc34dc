import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from consortium.core import blobs
from consortium.members.models import OutboxMail, Retry
from consortium.previews import cost, pools, progress, record
from consortium.previews.models import Preview
from consortium.results import visibility
from consortium.results.models import Result
from consortium.runs import evidence
from tests.support import factories
from tests.support.factories import finish_submission, make_submission, publish
from tests.support.previews import finish_preview, finish_with, make_suite, start_preview
from tests.support.stand_ins.simulated_models import outputs

pytestmark = pytest.mark.usefixtures("repository")

NOTHING = {"checked": 0, "error": None, "covered": None}


def test_each_preview_tests_the_untrained_model_on_items_drawn_afresh(vendor):
    suite = make_suite(published=())
    first = finish_preview(start_preview(vendor, suite))
    second = start_preview(vendor, suite)
    for before, after in zip(first.estimates.all(), second.estimates.all(), strict=True):
        assert (after.run.mode, len(after.run.subset)) == ("direct", 100)
        assert after.run.subset != before.run.subset
        assert after.plan["control"] != before.plan["control"]


@pytest.mark.slow
@pytest.mark.usefixtures("seeded_draws")
def test_a_preview_forecasts_the_official_ratio_and_its_error_is_recorded(vendor, monkeypatch):
    suite = make_suite()
    preview = finish_preview(start_preview(vendor, suite), skill=0.48)
    assert preview.ratio == pytest.approx(2, rel=0.1)
    assert (preview.learned_from, preview.extrapolated) == (4, True)
    for row in preview.estimates.all():
        assert row.low < 0.48 < row.high
        assert (row.pool_size, row.cautions) == (4, ["small_pool"])
    assert visibility.ranked(suite).count() == 4
    assert (
        OutboxMail.objects.filter(recipient=vendor.email, subject__contains="is ready").count() == 1
    )
    assert record.running_record().ratios.checked == 0

    result = publish(suite, preview.model, skill=0.6, direct_skill=0.48)
    progress.advance()
    assert record.running_record().model_dump() == dict.fromkeys(("ratios", "scores"), NOTHING)
    monkeypatch.setattr(record, "BATCH_PREVIEWS", 1)
    assert record.running_record().ratios.checked == 0, "one organisation makes no batch"
    monkeypatch.setattr(record, "BATCH_ORGANISATIONS", 1)
    running = record.running_record()
    assert Preview.objects.get().result == result
    assert (running.ratios.checked, running.ratios.covered) == (1, 1)
    assert running.ratios.error == pytest.approx(abs(preview.ratio / 2 - 1))
    errors = [abs(row.score - 0.48) for row in preview.estimates.all()]
    assert (running.scores.checked, running.scores.error) == (2, pytest.approx(sum(errors) / 2))

    Result.objects.filter(pk=result.pk).update(unranked_at=timezone.now())
    assert record.running_record().scores.checked == 0
    with pytest.raises(IntegrityError, match="permanent"), transaction.atomic():
        Preview.objects.update(ratio=2)


@pytest.mark.slow
def test_the_pool_is_other_models_published_answers_under_the_same_protocol(vendor):
    suite = make_suite(published=())
    task = suite.ordered_tasks()[0]
    under_review = finish_submission(make_submission(suite), skill=0.9)
    preview = finish_preview(start_preview(vendor, suite))
    assert under_review.published_at is None
    assert pools.pool_for(preview, task).scores.tolist() == [0.24]

    publish(factories.make_suite(tasks=[task]), skill=0.5)
    publish(factories.make_suite(tasks=[task], protocol=factories.make_protocol(batch_size=4)))
    publish(suite, preview.model, skill=1)
    scores = pools.pool_for(preview, task).scores
    assert sorted(scores[scores != 0.72]) == [0.24, 0.4]


def test_an_unpublished_result_does_not_enter_the_record(vendor):
    suite = make_suite(published=())
    preview = finish_preview(start_preview(vendor, suite))
    finish_submission(make_submission(suite, preview.model))
    progress.advance()
    assert Preview.objects.get().result is None


def test_with_nothing_published_scores_are_estimated_but_no_ratio(vendor):
    suite = factories.make_suite(tasks=[factories.make_task(test=200)], reference_skill=None)
    preview = finish_preview(start_preview(vendor, suite), skill=0.5)
    [row] = preview.estimates.all()
    assert (preview.state, preview.ratio, row.pool_size) == ("finished", None, 0)
    assert row.score == pytest.approx(0.5, abs=0.2)


@pytest.mark.usefixtures("seeded_draws")
def test_a_model_that_knows_the_selected_items_is_warned_of(vendor):
    preview = start_preview(vendor, make_suite(published=()))
    for row in preview.estimates.all():
        right, wrong = (outputs(row.run, evidence.tested_items(row.run), skill) for skill in (1, 0))
        missed = row.plan["control"][::2]
        given = zip(row.plan["items"], right, wrong, strict=True)
        finish_with(row.run, [bad if item in missed else good for item, good, bad in given])
    progress.advance()
    for row in preview.estimates.all():
        assert ("leak" in row.cautions, row.score) == (True, 0.5)


def test_cost_counts_every_pass_and_seed_of_an_official_run(vendor):
    protocol = factories.make_protocol(seeds=[1, 2])
    task = factories.make_task(test=200, train=500)
    suite = factories.make_suite(tasks=[task], protocol=protocol, reference_skill=None)
    official = 2 * (3 * 500 + 6 * 8 + 2 * 200)
    assert cost.share_of_work(start_preview(vendor, suite)) == pytest.approx(100 / official)


def test_an_idle_tick_is_three_queries(db, django_assert_num_queries):
    with django_assert_num_queries(3):
        progress.advance()


@pytest.mark.slow
def test_a_large_pool_is_thinned_evenly_by_score(vendor, monkeypatch):
    suite = make_suite(published=(0.4, 0.5, 0.6, 0.7))
    preview, task = start_preview(vendor, suite), suite.ordered_tasks()[0]
    every = sorted(pools.pool_for(preview, task).scores)
    monkeypatch.setattr(pools, "LARGEST_POOL", 3)
    assert sorted(pools.pool_for(preview, task).scores) == every[::2]


def test_a_missing_file_puts_a_preview_off_and_never_fails_it(files, vendor):
    suite = make_suite(published=())
    test = suite.ordered_tasks()[0].spec.snapshots.test
    content = blobs.read(test)
    (files / blobs.name_of(test)).unlink()
    preview = start_preview(vendor, suite)
    assert (preview.state, "is missing" in Retry.objects.get().cause) == ("selecting", True)
    blobs.store(content)
    progress.advance()
    assert (Preview.objects.get().state, Retry.objects.count()) == ("testing", 0)
