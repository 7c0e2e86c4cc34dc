"""What every form gets from `PageForm`, receipts and the page of a refusal."""

from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import F

from consortium.governance import proposals
from consortium.governance.models import Proposal
from consortium.members import delegates
from consortium.members.models import ApiToken
from consortium.site.models import IdempotencyKey
from tests.support import factories as make
from tests.support.pages import Visitor, text_of
from tests.support.voting import Assembly

pytestmark = pytest.mark.django_db

DEFINITION = """\
name: sums
title: Sums
description: Adding up.
authors: The tests
licence: CC0
kind: choice
prompt: "{question}"
choices: ["{a}", "{b}"]
answer: answer
answer_format: index_from_0
scoring: {metric: acc}
schedule: SCHEDULE
"""


@pytest.fixture
def assembly():
    make.make_suite("1.0", [make.make_task(name) for name in ("one", "two", "three")])
    return Assembly([make.make_delegate() for _ in range(3)], clock=None)


@pytest.fixture
def moved(assembly):
    return assembly.propose("retire_task", task="one", cause="defeated")


def delegate_behind(proposal):
    return proposal.organisation.delegates.get()


def sums(start, name="sums.csv"):
    rows = [f"{n} + 1,{n + 1 + n % 2},{n + 2 - n % 2},{n % 2}" for n in range(start, start + 400)]
    return SimpleUploadedFile(name, "\n".join(["question,a,b,answer", *rows]).encode())


def definition_for(form):
    schedule = form.fields["definition"].split("schedule: ")[1].split()[0]
    return DEFINITION.replace("SCHEDULE", schedule)


def test_a_stale_amendment_takes_in_the_later_one(moved):
    form = Visitor(delegate_behind(moved)).form(f"/proposals/{moved.pk}/amend/")
    proposals.amend(delegate_behind(moved), moved, task="two", cause="defeated")

    again = form.refused(rationale="Reworded.")
    assert "has changed since you opened" in again.text
    assert (again.fields["task"], again.fields["rationale"]) == ("two", "Reworded.")
    again.accepted()
    moved.refresh_from_db()
    assert "two" in moved.title and moved.rationale == "Reworded."


def test_a_field_that_both_edited_shows_the_other_text(moved):
    form = Visitor(delegate_behind(moved)).form(f"/proposals/{moved.pk}/amend/")
    proposals.amend(delegate_behind(moved), moved, "A colleague's words.")
    again = form.refused(rationale="Mine.")
    assert "A colleague's words." in again.text and again.fields["rationale"] == "Mine."


def test_a_double_click_shows_the_same_new_token_which_is_not_stored():
    form = Visitor(make.make_delegate()).form("/account/tokens/new/")
    first, second = form.send(name="script", dropped=True), form.send(name="script")
    secret = first.context["secret"]
    assert secret in second.text and ApiToken.objects.count() == 1
    assert secret not in str(IdempotencyKey.objects.values().get())


@pytest.mark.parametrize("later", [False, True])
def test_a_new_token_is_not_shown_again(later):
    form = Visitor(make.make_delegate()).form("/account/tokens/new/")
    secret = form.send(name="script", dropped=later).context["secret"]
    IdempotencyKey.objects.update(sent_at=F("sent_at") - timedelta(minutes=later))
    page = form.accepted(name="script")
    assert "shown only once" in page and secret not in page and ApiToken.objects.count() == 1


def test_an_answer_is_repeated_to_no_other_browser():
    form = Visitor(make.make_delegate()).form("/account/tokens/new/")
    secret = form.send(name="script").context["secret"]
    form.visitor.client.cookies.pop("sessionid")
    assert secret not in form.send(name="script").text


def test_a_double_click_on_accept_logs_in_though_the_first_answer_was_dropped():
    link = delegates.send_invitation(make.make_delegate().organisation, "new@new.example")
    form = Visitor().form(link)
    form.send(name="New", password=make.PASSWORD, dropped=True)
    assert "new@new.example" in form.accepted(name="New", password=make.PASSWORD)


def test_a_form_sent_again_much_later_says_so(moved):
    form = Visitor(delegate_behind(moved)).form(moved.get_absolute_url(), "Comment")
    form.accepted(text="Why?")
    IdempotencyKey.objects.update(sent_at=F("sent_at") - timedelta(minutes=10))
    assert "nothing was done twice" in form.accepted(text="Why?")
    assert moved.comments.count() == 1


def test_going_back_to_an_earlier_ballot_casts_it(assembly):
    voting = assembly.put("retire_task", task="one", cause="defeated")
    form = Visitor(delegate_behind(voting)).form(voting.get_absolute_url(), "Cast the ballot")
    for choice in ("yes", "no", "yes"):
        assert f"Counts: {choice}" in form.accepted(choice=choice)


def test_a_refused_button_keeps_the_text_and_leads_back(moved):
    form = Visitor(make.make_delegate()).form(moved.get_absolute_url(), "Comment")
    proposals.withdraw(delegate_behind(moved), moved)
    page = form.send(text="A long <thought>.")
    assert page.status_code == 409 and "Conflict" not in page.text
    assert "A long <thought>." in text_of(page)
    assert page.context["back"].endswith(moved.get_absolute_url())


def test_a_session_that_ended_loses_no_text_and_shows_no_password(moved):
    visitor = Visitor(delegate_behind(moved))
    comment, password = (
        visitor.form(moved.get_absolute_url(), "Comment"),
        visitor.form("/password/"),
    )
    visitor.client.cookies.pop("sessionid")
    page = text_of(comment.send(text="A long thought."))
    assert "logged out" in page and "A long thought." in page
    assert "hush" not in password.send(old_password="hush").text


def test_an_upload_outlasts_refusals_and_replaces_the_old_file(assembly):
    visitor = Visitor(make.make_delegate())
    form = visitor.form("/proposals/new/add_task/", "Save as a draft")
    good = definition_for(form)
    again = form.refused(definition="name: [", rationale="New.", files=sums(0))
    assert "We have kept sums.csv" in again.text
    again.refused(definition=good.replace("{a}", "{c}")).accepted(definition=good)
    draft = Proposal.objects.get()

    amend = visitor.form(f"/proposals/{draft.pk}/amend/")
    amend.refused(rationale="", files=sums(1000, "more.csv")).accepted(rationale="More.")
    draft.refresh_from_db()
    assert list(draft.motion["entering"]["uploads"]) == ["more.csv"]


def test_an_upload_that_is_gone_is_asked_for_again(assembly, files):
    form = Visitor(make.make_delegate()).form("/proposals/new/add_task/")
    again = form.refused(definition=definition_for(form), files=sums(0))
    for stored in files.glob("blobs/*/*"):
        if stored.read_bytes().startswith(b"question,a,b"):
            stored.unlink()
    assert "Choose them again" in again.refused(rationale="New.").text
