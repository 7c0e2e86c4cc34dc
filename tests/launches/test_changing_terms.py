"""Changing one term leaves the others, and nothing is published now unless that is asked for."""

import re
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.core import mail
from django.utils import timezone

from consortium.launches import holding, public_commits, self_runs
from consortium.launches.models import SelfRun
from consortium.members.models import AuditEntry
from consortium.operations.tick import tick
from consortium.results import status
from consortium.runs.models import Hold, HubModel
from consortium.runs.submissions import submitting, terms
from tests.support import factories as make
from tests.support.launches import PRIVATE, evidence_parts, zipped
from tests.support.pages import Visitor
from tests.support.stand_ins.hub import fake_weights

pytestmark = pytest.mark.django_db
FILES = make.model_files()
START = timezone.now().replace(second=30, microsecond=0)
SOON, LATER, PAST = (START + timedelta(days=days) for days in (30, 60, -3))


@pytest.fixture
def held(hub, vendor, suite):
    make.set_bylaws(review_days=0)
    hub.add_model("acme/hushed", FILES, **PRIVATE)
    hub.add_model("acme/one", FILES)
    return make.finish_submission(submitting.submit(vendor, suite, "acme/hushed").submission)


@pytest.fixture
def post(client, vendor):
    headers = make.bearer(vendor)
    return lambda route, **body: client.post(
        f"/api/v1{route}", body, "application/json", headers=headers
    )


def plan():
    assert not tick()
    return Hold.objects.values_list("public_name", "released_at").get()


def standing(result):
    assert not tick() and not tick()
    result.refresh_from_db()
    return result.standing


def letters(words):
    return sum(words in letter.body for letter in mail.outbox)


@pytest.mark.slow
def test_the_name_and_the_time_of_a_release_change_one_at_a_time(held, post, clock):
    route = f"/submissions/{held.submission_id}/release"
    post(route, model="acme/onne", at=SOON)
    post(route, model="acme/one", at=None)
    assert plan() == ("acme/one@main", SOON)
    post(route, model="", at=LATER)
    assert plan() == ("acme/one@main", LATER)
    post(route, hold=True)
    assert plan() == ("acme/one@main", None)
    clock.reach(LATER)
    assert standing(held) == "held"
    post(route, now=True)
    assert (standing(held), held.model.hub_id) == ("ranked", "acme/one")
    assert post(route, model="acme/one", at=LATER).status_code == 200
    assert post(route, hold=True).status_code == post(route, model="acme/two").status_code == 409


def test_neither_a_missing_time_nor_a_past_one_means_now(held, post):
    route = f"/submissions/{held.submission_id}/release"
    refusals = [post(route), post(route, model="acme/one"), post(route, model="acme/one", at=PAST)]
    post(route, model="acme/one", at=SOON)
    refusals += [post(route), post(route, at=PAST)]
    assert all('"now": true, or --now' in each.json()["error"]["message"] for each in refusals)
    assert "only one of" in post(route, at=LATER, now=True).text
    assert plan() == ("acme/one@main", SOON) and standing(held) == "held"


def test_a_new_time_keeps_a_name_that_a_colleague_gave_meanwhile(held, vendor, monkeypatch):
    holding.release(vendor, held.submission, model="acme/onne", at=SOON)
    rename = Hold.objects.all().update
    monkeypatch.setattr(public_commits, "find", lambda _: rename(public_name="acme/one@main"))
    holding.release(vendor, held.submission, at=LATER)
    assert plan() == ("acme/one@main", LATER)


@pytest.mark.slow
def test_the_release_form_comes_filled_and_only_a_second_page_publishes(held, vendor):
    holding.release(vendor, held.submission, model="acme/onne", at=SOON)
    visitor, page = Visitor(vendor), f"/submissions/{held.submission_id}/release/"
    assert visitor.form(page).fields["model"] == "acme/onne"
    assert "has passed" in visitor.form(page).refused(at=f"{PAST:%Y-%m-%dT%H:%M}").text
    asked = visitor.form(page, "Release it now…").accepted(model="acme/one")
    assert "Public nameacme/one" in asked and "cannot be undone" in asked
    assert plan() == ("acme/one@main", SOON)

    stale = visitor.form(f"{page}now/")
    visitor.form(page).accepted(at="")
    assert "has changed since" in stale.refused().text and plan() == ("acme/one@main", None)
    visitor.form(f"{page}now/").accepted()
    assert standing(held) == "ranked"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cause"),
    [("acme/changed", "model.safetensors differs"), ("acme/onne", "acme/onne is not public")],
)
def test_the_vendor_is_told_once_when_a_scheduled_release_fails(
    held, vendor, hub, clock, name, cause
):
    hub.add_model("acme/changed", FILES | {"model.safetensors": fake_weights(1000)[:-1] + b"\1"})
    for times, at in enumerate([SOON, LATER]):
        holding.release(vendor, held.submission, model=name, at=at)
        assert cause in holding.view(vendor, held.submission).cause
        assert not tick() and letters(cause) == times
        clock.reach(at)
        assert standing(held) == "review" and letters(cause) == times + 1
    assert {tuple(each.to) for each in mail.outbox if cause in each.body} == {(vendor.email,)}


@pytest.mark.slow
def test_the_vendor_is_told_when_its_time_comes_before_the_end_of_the_review(held, vendor, clock):
    make.set_bylaws(review_days=14)
    holding.release(vendor, held.submission, model="acme/one", at=SOON)
    clock.reach(SOON)
    assert standing(held) == "review"
    make.pass_audits(held)
    assert standing(held) == "review" and letters("The review period ends on") == 1


@pytest.mark.slow
def test_after_a_release_the_status_no_longer_speaks_of_holding(held, vendor):
    assert status.of(held).label == "Held" and terms.awaits_release(held.submission)
    for timing in ({"at": SOON}, {"now": True}):
        holding.release(vendor, held.submission, model="acme/one", **timing)
        for address in (held.get_absolute_url(), held.submission.get_absolute_url()):
            page = Visitor(vendor).read(address)
            assert "Awaiting its launch" in page and not re.search("on hold|yet to release", page)
    assert standing(held) == "ranked"
    assert not re.search("hold|release", Visitor(vendor).read(held.submission.get_absolute_url()))


def test_amending_a_held_result_keeps_its_release_and_does_not_name_it_in_the_log(
    held, vendor, post
):
    holding.release(vendor, held.submission, model="acme/one", at=SOON)
    assert post(f"/results/{held.pk}/amendments", trained_on_suite="One.", now=True).json()["id"]
    assert plan() == ("acme/one@main", SOON)
    assert not AuditEntry.objects.filter(subject=held.pk).exists()


@pytest.fixture
def send(client, vendor, suite):
    headers = make.bearer(vendor)

    def upload(skill=0.9, **said):
        model = HubModel(hub_id="own", revision="1" * 40, files=[])
        evidence = zipped(evidence_parts(suite, model, skill))
        return client.post("/api/v1/self-runs", {"evidence": evidence} | said, headers=headers)

    return upload


def said_of_self_run():
    assert not tick()
    return SelfRun.objects.values_list("name", "trained_on_suite", "publish_after").get()


def test_a_self_run_must_say_when_it_is_listed(send):
    for answer in (send(), send(publish_after=PAST)):
        assert answer.json()["error"]["code"] == "no_time"
    assert not SelfRun.objects.exists()
    assert send(hold=True).status_code == 201 and said_of_self_run() == ("own", "", None)
    assert not self_runs.listed()
    assert send(now=True).status_code == 200 and not tick() and self_runs.listed()


def test_a_self_runs_terms_change_one_at_a_time_and_its_declaration_only_grows(send, post, vendor):
    id = send(name="One", trained_on_suite="Every task.", publish_after=SOON).json()["id"]
    send(trained_on_suite="Nothing.")
    send(trained_on_suite="Nothing.")
    assert said_of_self_run() == ("One", "Every task.\n\nNothing.", SOON)
    assert send(name="Two", publish_after=PAST).status_code == 422
    post(f"/self-runs/{id}/amendments", publish_after=LATER)
    assert said_of_self_run() == ("One", "Every task.\n\nNothing.", LATER)
    Visitor(vendor).form(f"/self-runs/{id}/amend/").accepted(name="Two")
    assert said_of_self_run() == ("Two", "Every task.\n\nNothing.", LATER)


def test_a_self_run_is_found_and_withdrawn_before_its_date(send, vendor, client, clock):
    id = send(trained_on_suite="Every task.", publish_after=SOON).json()["id"]
    for who in (vendor, make.make_delegate()):
        pages = [Visitor(who).client.get(at) for at in ("/account/", "/self-runs/")]
        pages.append(client.get("/api/v1/self-runs?own=true", headers=make.bearer(who)))
        assert {id in page.text for page in pages} == {who == vendor}
    assert client.get("/api/v1/self-runs?own=true").status_code == 401

    assert "You have withdrawn" in Visitor(vendor).form(f"/self-runs/{id}/withdraw/").accepted()
    assert send(name="Renamed").status_code == 422
    clock.reach(LATER)
    assert not tick() and client.get(f"/self-runs/{id}/").status_code == 404
    assert send(skill=0.8, now=True).json()["trained_on_suite"] == "Every task."
    assert send(now=True).json()["state"] == "unverified"


def test_the_page_lists_a_self_run_only_after_showing_its_grading(vendor, suite):
    visitor, model = Visitor(vendor), HubModel(hub_id="own", revision="1" * 40, files=[])
    page = visitor.form("/self-runs/new/").accepted(evidence=zipped(evidence_parts(suite, model)))
    assert "not listed until you say so" in page and not tick() and not self_runs.listed()
    asking = visitor.form(f"{SelfRun.objects.get().get_absolute_url()}list/")
    assert "Ratio3.0000" in asking.text
    asking.accepted()
    assert not tick() and self_runs.listed()


def test_a_self_run_that_had_no_date_at_the_upgrade_is_still_listed(send):
    send(hold=True)
    import_module("consortium.launches.migrations.0003_date_self_runs_that_are_due").date(
        apps, None
    )
    assert not tick() and self_runs.listed()
