"""A declaration and a date are never dropped in silence."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from consortium.api.root import api
from consortium.runs.submissions import submitting
from tests.support import factories as make
from tests.support.pages import Visitor

pytestmark = pytest.mark.django_db

TODAY = timezone.now().date()
SOON, LATER, PAST = (str(TODAY + timedelta(days=days)) for days in (30, 60, -3))


@pytest.fixture
def vendor(hub):
    hub.add_model("acme/tiny", make.model_files())
    make.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    make.make_suite("1.0", tasks=1, reference_skill=0.6)
    return make.make_delegate(kind="vendor")


@pytest.fixture
def post(client, vendor):
    headers = make.bearer(vendor)

    def send(path="/submissions", **body):
        body = {"model": "acme/tiny", "suite": "1.0"} | body if path == "/submissions" else body
        return client.post(f"/api/v1{path}", body, "application/json", headers=headers)

    return send


def date_of(vendor):
    return str(vendor.submissions.exclude(state="refused").get().publish_after.date())


def test_submitting_a_queued_commit_again_applies_its_declaration_and_date(vendor, post):
    post()
    form = Visitor(vendor).form("/submit/")
    page = form.accepted(model="acme/tiny", trained_on_suite="Saw task one.", publish_after=SOON)
    assert "added to its declaration" in page and "will not be published before" in page
    assert "DeclarationSaw task one." in page
    result = make.finish_submission(vendor.submissions.get())
    assert result.published_at is None and date_of(vendor) == SOON
    assert json.loads(bytes(result.disclosure.manifest))["trained_on_suite"] == "Saw task one."


def test_rerunning_a_script_neither_repeats_a_declaration_nor_hastens_a_date(vendor, post):
    terms = {"trained_on_suite": "Saw task one.", "publish_after": SOON}
    first = post(**terms).json()
    assert post(**terms).json() == first
    post(f"/submissions/{first['id']}/amendments", publish_after=LATER)
    again = post(**terms).json()
    assert (again["trained_on_suite"], date_of(vendor)) == ("Saw task one.", LATER)
    assert "Its date stays" in again["notice"]


def test_a_space_at_the_end_of_a_paragraph_does_not_have_it_declared_twice(vendor, post):
    declaration = "Saw task one. \n\n  And task two."
    assert post(trained_on_suite=declaration).json()["trained_on_suite"] == declaration


def test_terms_that_come_after_publication_are_said_to_be_too_late(vendor, post):
    post()
    assert make.finish_submission(vendor.submissions.get()).published_at
    answer = post(trained_on_suite="Saw task one.").json()
    assert "were not applied" in answer["notice"] and answer["trained_on_suite"] == ""


def test_terms_given_while_the_hub_was_down_reach_the_first_submission(vendor, post, hub):
    post()
    hub.fail(503)
    assert post(publish_after=SOON).json()["state"] == "checking"
    hub.recover()
    submitting.retry_intake()
    assert date_of(vendor) == SOON


def test_a_misspelt_key_is_named_and_a_time_needs_its_zone(vendor, post):
    for path, body in (("/submissions", {}), ("/account/invitations", {"email": "a@b.example"})):
        answer = post(path, publish_afer=SOON, **body)
        assert answer.status_code == 422 and "publish_afer" in answer.json()["error"]["message"]
    assert "zone" in post(publish_after=f"{SOON}T09:00").json()["error"]["message"]
    assert not vendor.submissions.exists()


def test_every_body_that_a_delegate_sends_refuses_unknown_keys():
    schema = json.loads(json.dumps(api.get_openapi_schema()))
    bodies = [
        json.dumps(operation["requestBody"])
        for path, operations in schema["paths"].items()
        for operation in operations.values()
        if "requestBody" in operation and "/worker/" not in path
    ]
    lenient = [
        name
        for name, shape in schema["components"]["schemas"].items()
        if any(f'/{name}"' in body for body in bodies) and "properties" in shape
        if shape.get("additionalProperties", True)
    ]
    assert len(bodies) > 10 and lenient == []


def test_a_date_is_dropped_only_when_that_is_asked_for_by_name(vendor, post):
    route = f"/submissions/{post(publish_after=SOON).json()['id']}/amendments"
    assert '"now": true' in post(route, publish_after=PAST).json()["error"]["message"]
    assert post(route, trained_on_suite="Saw task one.").status_code == 200
    assert date_of(vendor) == SOON
    assert post(route, now=True).status_code == 200
    assert make.finish_submission(vendor.submissions.get()).published_at


def test_the_page_keeps_the_time_to_the_second_and_asks_before_it_drops_it(vendor, post):
    page = f"/submissions/{post(publish_after=f'{SOON}T09:00:30Z').json()['id']}/amend/"
    visitor, time = Visitor(vendor), vendor.submissions.get().publish_after
    assert visitor.form(page).fields["publish_after"] == f"{SOON}T09:00"
    assert "has passed" in visitor.form(page).refused(publish_after=PAST).text
    visitor.form(page).accepted(trained_on_suite="Saw task one.")
    assert "cannot be undone" in visitor.form(page).accepted(publish_after="")
    assert "cannot be undone" in visitor.form(page, "Drop the date…").accepted()
    assert vendor.submissions.get().publish_after == time
    visitor.form(f"{page}now/").accepted()
    assert make.finish_submission(vendor.submissions.get()).published_at


def test_a_form_opened_before_a_colleague_moved_the_date_shows_the_new_one(vendor, post):
    page = f"/submissions/{post(publish_after=SOON).json()['id']}"
    form, drop = (Visitor(vendor).form(f"{page}/amend/{end}") for end in ("", "now/"))
    post(f"{page}/amendments", publish_after=LATER)
    again = form.refused(trained_on_suite="Saw task one.")
    assert "has changed since" in again.text and "has changed since" in drop.refused().text
    again.accepted()
    assert date_of(vendor) == LATER
