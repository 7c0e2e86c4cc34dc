import pytest
from django.core.files.storage import default_storage
from django.utils import timezone

from consortium.results.exports import details
from consortium.results.review import corrections, non_compliance
from consortium.runs.models import HubModel
from tests.support import factories
from tests.support.reviews import Review

pytestmark = pytest.mark.django_db

MARKUP = "<script>alert(1)</script>"


def page(client, result):
    response = client.get(result.get_absolute_url())
    assert response.status_code == 200
    return response.text


def test_the_page_discloses_digests_curves_and_the_exact_commands(client):
    suite = factories.make_suite(tasks=1)
    result = factories.publish(suite)
    run, text = result.runs().get(), page(client, result)

    for fact in (result.model.revision, suite.digest, suite.protocol.digest, run.task.digest):
        assert fact in text
    assert run.adapter in text and "Step 2: 0.5000 on validation, loss 2.500" in text
    assert f"consortium verify result-{result.pk}.zip --key {result.disclosure.key}" in text
    assert (
        f"consortium-worker reproduce result-{result.pk}.zip --site http://127.0.0.1:8000" in text
    )


def test_the_page_says_what_became_of_a_result_and_keeps_text_as_text(client):
    review = Review(trained_on_suite=MARKUP)
    review.object(grounds=f"Confidential {MARKUP}")
    review.standing_after(0)
    client.force_login(review.third)
    text = page(client, review.result)
    assert (
        "will see the same numbers" in text and "Confidential &lt;" in text and MARKUP not in text
    )

    review.standing_after(30)
    client.logout()
    assert "Confidential" not in page(client, review.result)
    correction = corrections.correct(review.result, MARKUP)
    non_compliance.mark([correction], MARKUP)
    HubModel.objects.update(unavailable_since=timezone.now())
    old, new = page(client, review.result), page(client, correction)
    assert "Superseded" in old and correction.get_absolute_url() in old
    assert "Non-compliant" in new and "The model is unavailable" in new
    assert MARKUP not in old + new


@pytest.mark.slow
def test_a_surprising_direct_score_is_put_as_a_question(client):
    suite = factories.make_suite(tasks=[factories.make_task(name) for name in ("seen", "unseen")])
    for step in range(7):
        honest = factories.publish(suite, skill=0.7 - step / 20)
    skill = {"seen": 0.95, "unseen": 0.5}
    leaky = factories.publish(suite, skill=skill, direct_skill=skill | {"unseen": 0.4})

    assert "has the model seen seen?" in page(client, leaky)
    assert "No direct score lies far above" in page(client, honest)
    assert leaky.standing == "ranked"


def test_a_damaged_report_costs_the_page_only_its_conditions(client):
    result = factories.publish(factories.make_suite(tasks=1))
    report = result.runs().get().report
    default_storage.delete(f"blobs/{report[:2]}/{report}")
    details._conditions.cache_clear()

    assert "The stored report is damaged" in page(client, result)
    assert client.get(f"/results/{result.pk}/bundle.zip").status_code == 409


def test_the_submitter_amends_and_withdraws_by_form(client):
    review = Review()
    client.force_login(review.submitter)
    address = review.result.get_absolute_url()
    refused = client.post(
        f"{address}amend/", {"publish_after": "2999-01-01", "trained_on_suite": "Kept."}
    )
    assert "at most 365 days" in refused.text and "Kept." in refused.text

    assert (
        "Kept." in client.post(f"{address}amend/", {"trained_on_suite": "Kept."}, follow=True).text
    )
    assert client.get(f"{address}withdraw/").status_code == 200
    assert review.standing_after(0) == "review"
    assert "never published" in client.post(f"{address}withdraw/", follow=True).text


def test_the_page_says_how_to_get_the_program_and_rounds_a_score_one_way(client):
    suite = factories.make_suite(tasks=[factories.make_task(test=32)])
    page = client.get(factories.publish(suite, skill=29 / 32).get_absolute_url()).text
    assert "pip install" in page and "0.9062" in page and "0.9063" not in page
