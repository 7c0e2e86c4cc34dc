import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from consortium.governance import ballots, motions, proposals, schedule
from consortium.governance.models import Proposal
from consortium.members.models import OutboxMail
from consortium.results.review import objections
from tests.support.factories import bearer, make_delegate, set_bylaws
from tests.support.reviews import Review
from tests.support.voting import finish_pilot, task_csv, task_terms

QUOTA = {"changes": {"submission_quota": 3}}
MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def proposer(client, assembly):
    client.force_login(assembly.proposer)
    return client


def test_nothing_that_others_can_read_changes_with_the_ballots(assembly, client, caplog):
    """Not the tally, and not the turnout: the chair sees the same before and after."""
    proposal = assembly.put("amend_bylaws", **QUOTA)
    chair, number = assembly.delegates[2], proposal.pk
    headers = bearer(chair)
    client.force_login(chair)
    pages = ["/proposals/", f"/proposals/{number}/", "/waiting/", "/proposals/next/"]
    routes = ["proposals", f"proposals/{number}", f"proposals/{number}/ballots", "waiting"]

    def all_that_shows():
        texts = [client.get(path).text for path in pages]
        texts += [client.get(f"/api/v1/{path}", headers=headers).text for path in routes]
        return [re.sub(r"[0-9A-Za-z]{64}", "token", text) for text in texts]

    before, letters = all_that_shows(), OutboxMail.objects.count()
    caplog.set_level("DEBUG")
    assembly.vote(proposal, "abstain", "recuse")
    assert all_that_shows() == before
    assert OutboxMail.objects.count() == letters
    assembly.clock.skip(days=13)
    schedule.advance()
    assert (
        OutboxMail.objects.filter(subject__contains="closes soon").values("body").distinct().count()
        == 1
    )

    elsewhere = caplog.text + client.get("/audit/").text + client.get("/api/v1/audit").text
    assert not re.search("abstain|recuse", elsewhere)


def test_a_delegate_sees_their_own_ballot_and_everyone_sees_the_count(assembly, proposer):
    proposal = assembly.put("amend_bylaws", **QUOTA)
    page = proposal.get_absolute_url()
    for choice in ("no", "yes"):
        text = proposer.post(f"{page}ballot/", {"choice": choice}, follow=True).text
    assert "Counts: yes" in text
    assert "Replaced: no" in text
    assembly.conclude(proposal)
    proposer.logout()
    text = proposer.get(page).text
    assert all(words in text for words in ("No quorum", "1 of 3", "earlier: no", "Did not vote"))


@pytest.mark.parametrize("kind", [motion.kind for motion in motions.MOVABLE])
def test_every_form_opens_and_says_what_is_missing(suite, proposer, kind):
    path = f"/proposals/new/{kind}/"
    assert path in proposer.get("/proposals/new/").text
    assert proposer.get(f"{path}?changes=1&models=1&files=1").status_code == 200
    assert "rationale" in proposer.post(path, {"draft": ""}).context["form"].errors


def test_a_link_prefills_a_retirement_and_proposes_nothing(suite, proposer):
    query = {"task": "second", "cause": "defeated", "rationale": MARKUP}
    text = proposer.get("/proposals/new/retire_task/", query).text
    assert 'value="second" selected' in text
    assert 'value="defeated" selected' in text
    assert MARKUP not in text
    assert not Proposal.objects.exists()


def test_the_starter_definition_is_valid_and_a_refusal_keeps_what_was_typed(suite, proposer):
    path = "/proposals/new/add_task/"
    starter = proposer.get(path).context["form"]["definition"].value()
    typed = {"definition": starter, "rationale": "Hard-won words."}
    response = proposer.post(path, typed | {"files": SimpleUploadedFile("a.csv", task_csv())})
    assert "a.csv" in response.context["form"].errors["__all__"][0]
    assert "Hard-won words." in response.text

    rows = "".join(f"q{n},w,x,y,z,{'ABCD'[n % 4]}\n" for n in range(30))
    files = [
        SimpleUploadedFile(
            f"{split}.csv", f"question,a,b,c,d,answer\n{rows}".replace("\nq", f"\n{split}").encode()
        )
        for split in ("train", "test")
    ]
    asked = proposer.post(path, typed | {"files": files}).url
    assert "read all its 60 rows, the test too" in proposer.get(asked).text
    assert Proposal.objects.get().status == "draft"
    proposer.post(asked)
    assert "Put it to the members" not in proposer.get(asked, follow=True).text
    assert Proposal.objects.get().pilot.task.spec.sizes.test == 30


def test_a_bylaws_form_moves_only_what_was_edited(proposer):
    path = "/proposals/new/amend_bylaws/"

    def filled(address, **edits):
        shown = {field.name: field.value() or "" for field in proposer.get(address).context["form"]}
        return shown | {f"initial-{name}": value for name, value in shown.items()} | edits

    stale = filled(path, rationale="Faster.", vote_days="7")
    set_bylaws(review_days=3)
    amend = proposer.post(path, stale).url + "amend/"
    assert Proposal.objects.get().motion["after"] == {"vote_days": 7}
    proposer.post(amend, filled(amend, quorum="1/3"))
    assert Proposal.objects.get().motion["after"] == {"vote_days": 7, "quorum": "1/3"}


def test_what_members_type_stays_text(assembly, suite, proposer):
    terms = task_terms() | {"owner": MARKUP}
    terms["definition"] = terms["definition"].replace("Which is larger?", MARKUP)
    proposal = proposals.propose(assembly.proposer, "add_task", MARKUP, **terms)
    finish_pilot(proposal)
    proposals.amend(assembly.proposer, proposal, MARKUP * 2)
    page = proposal.get_absolute_url()
    text = proposer.post(f"{page}comment/", {"text": MARKUP}, follow=True).text
    assert MARKUP not in text + proposer.get(f"{page}amend/").text
    assert text.count("&lt;script&gt;") >= 7
    assert proposer.post(f"{page}comment/", {"text": "\0"}).status_code in (400, 422)


def test_a_vote_that_can_no_longer_be_enacted_says_so(assembly, client):
    proposal = assembly.put("amend_bylaws", **QUOTA)
    set_bylaws(submission_quota=5)
    assert "will be void" in client.get(proposal.get_absolute_url()).text


@pytest.mark.slow
def test_each_thing_waits_until_it_is_done(assembly, client):
    review, me = Review(), assembly.seconder
    objection = review.object()
    applicant = make_delegate(admitted=False).organisation
    voting = assembly.put("amend_bylaws", **QUOTA)
    unseconded = assembly.propose("amend_bylaws", changes={"vote_days": 7})

    def waiting(delegate):
        sections = client.get("/api/v1/waiting", headers=bearer(delegate)).json()
        client.force_login(delegate)
        page = client.get("/waiting/").text
        assert all(item["path"] in page for items in sections.values() for item in items)
        return {name: len(items) for name, items in sections.items() if items}

    assert waiting(me) == {"to_vote": 1, "to_second": 2, "applicants": 1, "under_review": 1}
    assert waiting(review.submitter)["objections_to_answer"] == 1
    assert waiting(make_delegate(kind="vendor")) == {}
    ballots.cast(me, voting, "no")
    proposals.second(me, unseconded)
    objections.second(me, objection)
    assembly.propose("admit_member", me, organisation=applicant.slug)
    assert waiting(me) == {"under_review": 1}
    assert waiting(assembly.proposer)["to_move_on"] == 1
