from datetime import timedelta

import pytest
from django.utils import timezone

from consortium.boards import catalogue, rankings, summaries
from consortium.boards.models import Board, Summary
from consortium.members.models import Retry
from consortium.results.models import Result
from consortium.runs.models import HubModel
from consortium.site.pages.public import directory
from consortium.stats import bootstrap
from tests.support import factories
from tests.support.boards import names, shown, small_board
from tests.support.factories import make_delegate, make_model, make_submission, make_suite, publish
from tests.support.races import at_once

pytestmark = pytest.mark.django_db


@pytest.mark.slow
def test_each_result_has_its_figures():
    small_board()
    even, spiky, small, reference, weak = shown("one")

    assert (even.model, even.rank, even.ratio) == ("acme/even", 1, 2.0)
    assert even.low < 2 < even.high
    assert (even.human_ratio, even.human_tasks) == (pytest.approx(0.6 / 0.9), 1)
    assert even.direct_ratio == pytest.approx(0.25 / 0.3)
    assert even.gain == pytest.approx(0.6 / 0.25 - 1)
    assert (spiky.outlier, spiky.without_outlier) == ("c", pytest.approx(0.55 / 0.3))
    assert (even.best_rank, even.worst_rank) == (spiky.best_rank, spiky.worst_rank) == (1, 2)
    assert (weak.best_rank, weak.worst_rank, weak.floored) == (5, 5, ("a",))
    assert even.pc1 > small.pc1 > reference.pc1
    assert even.average == pytest.approx((1 + 1 + 0.3 / 0.4) / 3)


@pytest.mark.slow
def test_a_result_is_bootstrapped_once_and_never_in_a_request(monkeypatch, client):
    suite, calls = small_board(), []
    real = bootstrap.replicates_from_items
    monkeypatch.setattr(bootstrap, "replicates_from_items", lambda *a: calls.append(a) or real(*a))
    result = publish(suite, skill=0.9)
    pages = ("/", "/suites/one/", f"/compare/?model={result.pk}&model=acme/even")
    for page in pages:
        client.get(page)
    assert not calls

    rankings.advance()
    rankings.advance()
    assert [client.get(page).status_code for page in pages] == [200] * 3
    assert len(calls) == 1


@pytest.mark.slow
def test_an_idle_tick_is_two_queries(django_assert_num_queries):
    small_board()
    with django_assert_num_queries(2):
        rankings.advance()


def test_too_few_models_give_no_number():
    suite = make_suite("one")
    publish(suite)
    rankings.advance()
    board = catalogue.contents(catalogue.find("one"))
    assert board.diagnostics.trained is board.diagnostics.spread_shares is None
    assert [entry.pc1 for entry in board.ranked] == [None, None]


def test_a_version_is_pending_until_its_reference_has_finished():
    suite = make_suite("one", reference_skill=None)
    factories.finish_submission(make_submission(suite))
    rankings.advance()
    assert catalogue.find("one").pending
    assert catalogue.contents(catalogue.find("one")) is None


def test_an_incomplete_submission_has_no_rank():
    suite = make_suite("one")
    factories.set_bylaws(review_days=0)
    submission = make_submission(suite)
    for run in submission.runs.all()[:2]:
        factories.finish_run(run, 1.0)
    publish(suite, make_model("acme/whole"))
    rankings.advance()
    assert names("one") == ["acme/whole", "acme/reference"]


def test_a_result_under_review_has_figures_and_moves_nothing_public():
    suite = make_suite("one")
    rankings.advance()
    before = catalogue.contents(catalogue.find("one")).entries
    result = factories.finish_submission(make_submission(suite, make_model("acme/secret")), 0.9)
    rankings.advance()

    entry = catalogue.entry_of(result)
    assert (entry.ratio, entry.rank) == (3.0, None)
    assert entry.low < 3 < entry.high
    assert catalogue.contents(catalogue.find("one")).entries == before
    with pytest.raises(catalogue.Unknown):
        catalogue.of_model("acme/secret")


@pytest.mark.slow
def test_different_versions_never_share_a_ranking():
    first = make_suite("one")
    other_protocol = factories.make_protocol(seeds=[1, 2, 3])
    second = make_suite("two", first.ordered_tasks(), protocol=other_protocol)
    publish(first, make_model("acme/old"), 0.9)
    publish(second, make_model("acme/new"), 0.5)
    rankings.advance()
    assert [(each.model, each.rank) for each in shown("two")] == [
        ("acme/new", 1),
        ("acme/reference", 2),
    ]
    assert names("one") == ["acme/old", "acme/reference"]


def test_the_board_can_be_seen_as_it_stood(monkeypatch):
    suite, today = make_suite("one"), timezone.now()
    publish(suite, make_model("acme/corrected"), 0.6)
    monkeypatch.setattr(timezone, "now", lambda: today + timedelta(days=2))
    publish(suite, make_model("acme/later"), 0.5)
    rankings.advance()
    Result.objects.filter(model__hub_id="acme/corrected").update(unranked_at=timezone.now())
    rankings.advance()

    then = shown("one", as_of=today.date())
    assert [(each.model, each.rank) for each in then] == [
        ("acme/corrected", 1),
        ("acme/reference", 2),
    ]
    assert names("one") == ["acme/later", "acme/reference"]
    assert names("one", since=timezone.now().date()) == ["acme/later"]
    assert names("one", as_of=today.date() - timedelta(days=1)) == []


@pytest.mark.slow
def test_a_model_that_left_the_hub_stays_and_is_marked():
    small_board()
    HubModel.objects.filter(hub_id="acme/even").update(unavailable_since=timezone.now())
    rankings.advance()
    assert [entry.available for entry in shown("one")] == [False, True, True, True, True]


@pytest.mark.django_db(transaction=True)
def test_two_ticks_at_once_make_one_board():
    publish(make_suite("one"))
    assert at_once(rankings.advance, rankings.advance) == [None, None]
    assert (Board.objects.count(), Summary.objects.count(), len(shown("one"))) == (1, 2, 2)


def on_the_board(slug):
    rankings.advance()
    return catalogue.contents(catalogue.find(slug)).ranked


def test_a_result_whose_figures_fail_holds_up_no_other(monkeypatch):
    suite = make_suite("one")
    poisoned, sound = publish(suite, skill=0.7), publish(suite, skill=0.5)
    of_result = summaries.of_result
    with monkeypatch.context() as patch:
        patch.setattr(
            summaries, "of_result", lambda b, r: of_result(b, None if r == poisoned else r)
        )
        assert on_the_board("one")[0].key == sound.pk
    assert poisoned.pk in Retry.objects.get().subject
    assert on_the_board("one")[0].key == poisoned.pk


def test_a_corrected_count_of_parameters_reaches_the_board():
    result = publish(make_suite("one"), skill=0.7)
    assert on_the_board("one")[0].parameters == result.model.parameters
    HubModel.objects.filter(pk=result.model_id).update(parameters=124_439_808)
    assert on_the_board("one")[0].parameters == 124_439_808


@pytest.mark.slow
def test_an_organisation_s_results_are_paged_across_boards(client, monkeypatch):
    monkeypatch.setattr(directory, "RESULTS_A_PAGE", 3)
    vendor = make_delegate(kind="vendor")
    results = [
        publish(suite, skill=skill, delegate=vendor).pk
        for suite in (make_suite("old", tasks=1), make_suite("new", tasks=1))
        for skill in (0.5, 0.7)
    ][::-1]
    rankings.advance()
    address = f"/organisations/{vendor.organisation.slug}"
    for page, expected in enumerate((results[:3], results[3:]), 1):
        showings = client.get(f"{address}/?page={page}").context["showings"]
        assert [entry.key for each in showings for entry in each.entries] == expected
    items = client.get(f"/api/v1{address}/results?entry_limit=1&entry_offset=1").json()["items"]
    assert [(each["entry_count"], each["entries"][0]["key"]) for each in items] == [
        (2, results[1]),
        (2, results[3]),
    ]
