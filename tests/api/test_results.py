import json

import jsonschema
import pytest

from consortium.boards import rankings
from consortium.results.review import corrections
from consortium.stats import ratios
from tests.support import bundles, factories
from tests.support.reviews import Review

pytestmark = pytest.mark.django_db


def post(client, delegate, path, **body):
    headers = factories.bearer(delegate)
    return client.post(f"/api/v1/{path}", body, "application/json", headers=headers)


@pytest.mark.slow
def test_a_result_is_disclosed_in_full_and_its_headline_can_be_recomputed(client):
    suite = factories.make_suite(protocol=factories.make_protocol(seeds=[0, 1, 2]), tasks=2)
    result = factories.publish(suite, skill=0.7)
    rankings.advance()
    shown = client.get(f"/api/v1/results/{result.pk}").json()

    scores, reference = (
        {task["name"]: task[field] for task in shown["tasks"]}
        for field in ("score", "reference_score")
    )
    assert shown["ratio"] == shown["figures"]["ratio"] == ratios.ratio(scores, reference)
    assert (shown["revision"], shown["suite_digest"]) == (result.model.revision, suite.digest)
    runs = shown["tasks"][0]["runs"]
    assert [run["seed"] for run in runs] == [0, 1, 2]
    assert runs[0]["conditions"]["curve"][2] == {"step": 2, "validation_score": 0.5, "loss": 2.5}
    assert [audit["outcome"] for audit in shown["audits"]] == ["within_tolerance"] * 12


def test_an_old_id_keeps_resolving_and_its_bundle_never_changes(client, tmp_path, capsys):
    old = factories.publish(factories.make_suite(tasks=1))
    before = bundles.download(client, old, tmp_path).read_bytes()
    new = corrections.correct(old, "A mistake of ours.")

    assert client.get(f"/api/v1/results/{old.pk}").json()["superseded_by"] == new.pk
    assert bundles.download(client, old, tmp_path).read_bytes() == before
    path = bundles.download(client, new, tmp_path)
    manifest = json.loads(bundles.unpack(path)["manifest.json"])
    jsonschema.validate(manifest, client.get("/api/v1/schemas/manifest-1").json())
    assert (manifest["supersedes"], bundles.verify(capsys, path)[0]) == (old.pk, 0)
    listed = client.get("/api/v1/results").json()["items"]
    assert [each["standing"] for each in listed] == ["ranked", "superseded", "ranked"]


def test_reviewers_get_a_bundle_that_says_it_is_not_published(client, tmp_path, capsys):
    review = Review()
    headers = factories.bearer(review.rival)
    (listed,) = client.get("/api/v1/results?under_review=true", headers=headers).json()["items"]
    assert listed["model"] == "acme/unreleased"

    status, said = bundles.verify(
        capsys, bundles.download(client, review.result, tmp_path, headers=headers)
    )
    assert status == 0 and "NOT PUBLISHED" in said
    citation = client.get(f"/api/v1/results/{review.result.pk}/citation", headers=headers)
    assert citation.status_code == 409


def test_a_review_can_be_held_through_the_api_and_its_words_stay_private(client):
    review = Review()
    result = f"results/{review.result.pk}"
    raised = post(client, review.rival, f"{result}/objections", rule="identity", grounds="Hm.")
    assert raised.status_code == 201
    objection = f"objections/{raised.json()['id']}"
    assert (
        post(client, review.submitter, f"{objection}/answer", answer="No.").json()["answer"]
        == "No."
    )
    assert post(client, review.submitter, f"{objection}/second").status_code == 403
    assert post(client, review.third, f"{objection}/second").json()["state"] == "seconded"
    assert post(client, review.rival, f"{objection}/withdrawal").status_code == 409
    amended = post(client, review.submitter, f"{result}/amendments", trained_on_suite="Some.")
    assert amended.json()["trained_on_suite"] == "Some."
    assert "An objection is open." in amended.json()["waiting_for"]

    review.standing_after(31)
    (public,) = client.get(f"/api/v1/{result}").json()["objections"]
    assert (public["rule"], public["state"]) == ("identity", "lapsed")
    assert [public[key] for key in ("raised_by", "seconded_by", "grounds", "answer")] == [None] * 4
    assert post(client, review.submitter, f"{result}/withdrawal").status_code == 409


def test_odd_text_and_dates_are_no_server_error(client):
    review = Review()
    result = f"results/{review.result.pk}"
    broken = post(client, review.rival, f"{result}/objections", rule="identity", grounds="\ud800")
    assert broken.status_code == 422
    for fields, status in (
        ({}, 422),
        ({"trained_on_suite": "\ud800"}, 422),
        ({"publish_after": "9999-12-31T23:59:59-23:00"}, 422),
        ({"publish_after": "0001-01-01T00:00:00+23:00"}, 200),
    ):
        assert (
            post(client, review.submitter, f"{result}/amendments", **fields).status_code == status
        )
