"""A model is its files: marks and declarations follow its weights, under any name."""

from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from consortium.results import provenance, visibility
from consortium.results.models import Result
from consortium.results.review import corrections, non_compliance, period
from consortium.runs.submissions import submitting
from tests.support import factories as make
from tests.support.stand_ins.hub import fake_weights

pytestmark = pytest.mark.django_db
DECLARATION, REASON = "It was trained on task one.", "It was trained on the test items."


@pytest.fixture
def suite(hub):
    make.set_bylaws(retest_share=0, retrain_share=0)
    for name in ("acme/tiny", "other/copy"):
        hub.add_model(name, make.model_files(**{"README.md": name}))
    for size, name in enumerate(("first", "second", "best"), 2000):
        hub.add_model(f"acme/{name}", make.model_files(**{"model.safetensors": fake_weights(size)}))
    return make.make_suite("1.0", tasks=2)


@pytest.fixture
def vendor():
    return make.make_delegate(kind="vendor")


def result_of(delegate, suite, model, **terms):
    return make.finish_submission(submitting.submit(delegate, suite, model, **terms).submission)


def next_version(suite):
    return make.make_suite("2.0", [*suite.ordered_tasks(), make.make_task()], previous=suite)


def standing(result):
    return Result.objects.get(pk=result.pk).standing


@pytest.mark.slow
def test_a_mark_follows_the_weights_through_commits_repositories_and_versions(suite, vendor, hub):
    make.set_bylaws(review_days=0)
    marked, other = (result_of(vendor, suite, name) for name in ("acme/tiny", "acme/best"))
    copy = result_of(make.make_delegate(), suite, "other/copy")
    assert non_compliance.mark([marked], REASON) == [marked, copy]

    hub.repositories["model", "acme/tiny"].commit({"README.md": "A new card."})
    later = [result_of(vendor, each, "acme/tiny") for each in (suite, next_version(suite))]
    assert {standing(each) for each in (copy, *later)} == {"non_compliant"}
    assert all(
        part in later[1].mark.reason for part in (marked.pk, str(marked.organisation), REASON)
    )
    assert standing(other) == "ranked"


def test_a_mark_that_is_lifted_follows_the_weights_no_further(suite, vendor):
    make.set_bylaws(review_days=0)
    (marked,) = non_compliance.mark([result_of(vendor, suite, "acme/tiny")], REASON)
    corrections.correct(marked, "The mark was mistaken.", reinstate=True)
    assert standing(result_of(vendor, suite, "other/copy")) == "ranked"


def test_a_mark_for_a_workers_fault_says_nothing_of_the_weights(suite, vendor):
    make.set_bylaws(review_days=0)
    submission = submitting.submit(vendor, suite, "acme/tiny").submission
    make.finish_run(submission.runs.first(), worker=make.make_worker("liar"))
    spoilt = make.finish_submission(submission)
    call_command("mark_non_compliant", worker="liar", reason="Its worker lied.")
    copy = result_of(vendor, suite, "other/copy")
    assert (standing(spoilt), standing(copy)) == ("non_compliant", "ranked")


@pytest.mark.slow
def test_a_declaration_outlasts_withdrawal_another_name_and_a_new_version(suite, vendor):
    period.withdraw(vendor, result_of(vendor, suite, "acme/tiny", trained_on_suite=DECLARATION))
    for version, name in (
        (suite, "acme/tiny"),
        (suite, "other/copy"),
        (next_version(suite), "acme/tiny"),
    ):
        assert result_of(vendor, version, name).submission.trained_on_suite == DECLARATION
    assert result_of(vendor, suite, "acme/best").submission.trained_on_suite == ""


@pytest.mark.slow
def test_anothers_declaration_is_shown_with_its_maker_once_it_is_public(suite, vendor, client):
    make.set_bylaws(review_days=0)
    secretive, frank = make.make_delegate(), make.make_delegate()
    result_of(secretive, suite, "acme/tiny", trained_on_suite="A secret.", hold=True)
    result = result_of(vendor, suite, "other/copy")
    assert provenance.other_declarations(result) == []

    result_of(frank, suite, "acme/tiny", trained_on_suite=DECLARATION)
    shown = client.get(f"/api/v1/results/{result.pk}").json()
    by = {"organisation": frank.organisation.name, "suite": "1.0", "text": DECLARATION}
    assert (shown["trained_on_suite"], shown["other_declarations"]) == ("", [by])
    assert f"{frank.organisation} has declared" in client.get(result.get_absolute_url()).text


def test_an_affiliates_declaration_follows_even_if_it_was_withdrawn(suite, vendor):
    affiliate = make.make_delegate(kind="vendor", affiliate_of=vendor.organisation)
    period.withdraw(
        affiliate, result_of(affiliate, suite, "acme/tiny", trained_on_suite=DECLARATION)
    )
    (declared,) = provenance.other_declarations(result_of(vendor, suite, "other/copy"))
    assert (declared.organisation, declared.text) == (affiliate.organisation.name, DECLARATION)


@pytest.mark.parametrize("how", ["held by an affiliate", "withdrawn", "postponed"])
def test_results_that_were_seen_and_kept_back_are_counted(suite, vendor, clock, how):
    affiliate = make.make_delegate(kind="vendor", affiliate_of=vendor.organisation)
    for name in ("acme/first", "acme/second"):
        if how == "withdrawn":
            period.withdraw(vendor, result_of(vendor, suite, name))
        elif how == "postponed":
            result_of(vendor, suite, name, publish_after=timezone.now() + timedelta(days=300))
        else:
            result_of(affiliate, suite, name, hold=True)
    result_of(make.make_delegate(), suite, "acme/tiny", hold=True)
    make.set_bylaws(review_days=0)
    best = result_of(vendor, suite, "acme/best")
    assert best in visibility.ranked(suite) and provenance.held_back(best) == 2
