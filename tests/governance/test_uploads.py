"""Much task data is frozen by the tick, and its page says how that goes."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from consortium.governance import motions, proposals, uploads
from consortium.governance.models import Proposal
from consortium.spec.errors import Conflict
from consortium.suites.models import Upload
from tests.support.factories import bearer
from tests.support.voting import task_csv, task_terms

ROWS = 400
TYPED = {"definition": task_terms()["definition"], "rationale": "Hard-won words."}
LARGE = task_terms(rows=ROWS) | {"rationale": "It is large."}


@pytest.fixture(autouse=True)
def little_is_much(monkeypatch, suite):
    monkeypatch.setattr(uploads, "QUICK_ROWS", 300)


def logged_in(delegate):
    client = Client()
    client.force_login(delegate, "django.contrib.auth.backends.ModelBackend")
    return client


def send(client, content, path="/proposals/new/add_task/", **typed):
    return client.post(path, TYPED | typed | {"files": SimpleUploadedFile("a.csv", content)}).url


def test_a_large_upload_is_frozen_outside_the_request_with_progress(assembly, monkeypatch):
    client, seen = logged_in(assembly.proposer), []
    page = send(client, task_csv(ROWS))
    assert "Waiting for its turn" in client.get(page).text
    assert page in client.get("/proposals/").text
    assert logged_in(assembly.seconder).get(page).status_code == 404
    assert not Proposal.objects.exists()

    def a_second_later():
        seen.append(client.get(page).text)
        return float(len(seen))

    monkeypatch.setattr(uploads, "monotonic", a_second_later)
    uploads.advance()
    assert any("Reading a.csv: row 200 of 400." in text for text in seen)
    proposal = Proposal.objects.get()
    assert f'href="{proposal.get_absolute_url()}"' in client.get(page).text
    assert (proposal.status, motions.of(proposal).entering.task.spec.sizes.test) == ("draft", 80)


def test_a_refused_upload_names_its_row_and_can_be_mended_without_sending_it_again(assembly):
    client = logged_in(assembly.proposer)
    page = send(client, task_csv(ROWS) + b",1,2,A\n")
    uploads.advance()
    assert "a.csv, line 402: column &#x27;question&#x27; is empty" in client.get(page).text
    form = f"/proposals/new/add_task/?upload={Upload.objects.get().pk}"
    assert form in client.get(page).text
    assert "Hard-won words." in client.get(form).text
    assert "Hard-won words." not in logged_in(assembly.seconder).get(form).text
    client.post(form, TYPED | {"definition": TYPED["definition"] + "optional: [question]"})
    uploads.advance()
    assert Proposal.objects.get().rationale == "Hard-won words."


@pytest.mark.slow
def test_the_api_waits_unless_it_is_told_that_it_need_not(assembly, client):
    def post(delegate, **headers):
        body = TYPED | {"kind": "add_task", "files": {"a.csv": task_csv(ROWS).decode()}}
        return client.post(
            "/api/v1/proposals", body, "application/json", headers=bearer(delegate) | headers
        )

    waited, left = post(assembly.seconder), post(assembly.proposer, Prefer="respond-async")
    assert (waited.status_code, left.status_code, left.json()["state"]) == (201, 202, "waiting")
    uploads.advance()
    route = f"/api/v1/uploads/{left.json()['id']}"
    done = client.get(route, headers=bearer(assembly.proposer)).json()
    assert Proposal.objects.get(pk=done["proposal"]).motion == waited.json()["motion"]
    assert client.get(route, headers=bearer(assembly.seconder)).status_code == 404


def test_a_large_amendment_never_undoes_a_later_one(assembly):
    proposal = assembly.propose("add_task", **task_terms())
    overtaken = uploads.submit(assembly.proposer, "add_task", LARGE, amends=proposal)
    proposals.amend(assembly.proposer, proposal, "Reworded.")
    uploads.submit(assembly.proposer, "add_task", LARGE, amends=proposal)
    uploads.advance()
    uploads.advance()
    overtaken.refresh_from_db()
    proposal.refresh_from_db()
    assert "has been amended since" in overtaken.cause
    assert (proposal.revision, proposal.pilot.task.spec.sizes.test) == (3, 80)


def test_an_outage_puts_an_upload_off(assembly, hub):
    hub.add_dataset("acme/large", {"all.csv": task_csv(ROWS)})
    terms = TYPED | {"definition": TYPED["definition"] + "hub: {dataset: acme/large}"}
    upload = uploads.submit(assembly.proposer, "add_task", terms)
    hub.fail(503)
    uploads.advance()
    upload.refresh_from_db()
    assert (upload.state, upload.cause) == ("waiting", "The Hub answered 503. Try again later.")
    hub.recover()
    assembly.clock.skip(minutes=2)
    uploads.advance()
    assert Proposal.objects.get().pilot.task.spec.source.kind == "hub"


def test_an_upload_that_keeps_crashing_is_given_up_and_holds_up_no_other(assembly, monkeypatch):
    poisoned = uploads.submit(assembly.proposer, "add_task", LARGE)
    Upload.objects.update(terms={"unknown": 1})
    uploads.submit(assembly.seconder, "add_task", LARGE)
    for _ in range(uploads.MOST_ATTEMPTS):
        with pytest.raises(TypeError):
            uploads.advance()
        uploads.advance()
        assert Proposal.objects.count() == 1
        assembly.clock.skip(minutes=6)
    uploads.advance()
    poisoned.refresh_from_db()
    assert (poisoned.state, poisoned.cause) == ("refused", "Freezing failed 4 times on our side.")


def test_an_organisation_has_only_so_many_uploads_waiting(assembly):
    for _ in range(uploads.MOST_WAITING):
        uploads.submit(assembly.proposer, "add_task", LARGE)
    with pytest.raises(Conflict, match="Wait for one to end"):
        uploads.submit(assembly.proposer, "add_task", LARGE)


def test_voters_see_the_training_rows_that_were_left_out(assembly, hub, client):
    hub.add_dataset("acme/quiz", {"train.csv": task_csv() + b",1,2,A\n", "test.csv": task_csv(8)})
    definition = TYPED["definition"] + "hub: {dataset: acme/quiz}"
    proposal = assembly.propose("add_task", definition=definition)
    assert "are left out: 1. train.csv, line 42" in client.get(proposal.get_absolute_url()).text
    assert (
        "1 training row that makes no item"
        in client.get(f"/tasks/{proposal.pilot.task.digest}/").text
    )
