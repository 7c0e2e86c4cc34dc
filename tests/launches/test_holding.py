import re
from datetime import timedelta

import pytest
from django.core import mail
from django.test import Client
from django.utils import timezone

from consortium.launches import holding, public_commits
from consortium.operations.tick import tick
from consortium.results import carry_over, status
from consortium.results.exports import details
from consortium.results.review import period
from consortium.runs.submissions import submitting
from consortium.spec.errors import Conflict
from tests.support import factories as make
from tests.support.crawling import crawl, every_address
from tests.support.launches import PRIVATE
from tests.support.stand_ins.hub import fake_weights

pytestmark = pytest.mark.django_db
# Those of a time such as 19:10:43.231 can spell a ratio.
SECONDS = re.compile(r"(?<=\d\d:\d\d):\d\d\.\d+")
FILES = make.model_files(**{"model.safetensors": fake_weights(271_828)})


@pytest.fixture
def held(hub, vendor, suite):
    hub.add_model("acme/hushed", FILES, **PRIVATE)
    return make.finish_submission(submitting.submit(vendor, suite, "acme/hushed").submission, 0.97)


def standing(result):
    assert not tick()
    result.refresh_from_db()
    return result.standing


def review_early(vendor, result, clock):
    holding.open_review(vendor, result.submission)
    assert standing(result) == "review"
    make.pass_audits(result)
    clock.skip(days=15)


@pytest.mark.slow
def test_a_held_models_name_size_and_scores_reach_nobody_else(held, vendor, caplog):
    member, operator = make.make_delegate(chair=True), make.make_delegate()
    operator.is_staff = True
    operator.save()
    assert standing(held) == "held" and "hushed" not in caplog.text
    marks = (
        "hushed",
        held.model.revision[:12],
        "271828",
        "271,828",
        "272K",
        f"{held.ratio:.4f}"[:4],
    )
    wanted = list(every_address())
    for who in (None, member, operator, make.make_delegate(kind="vendor"), vendor):
        client, headers = Client(), make.bearer(who) if who else {}
        if who:
            client.force_login(who, "django.contrib.auth.backends.ModelBackend")
        pages = crawl(client, wanted, headers=headers)
        leaks = {
            (address, mark)
            for address, (code, body) in pages.items()
            for mark in marks
            if mark in SECONDS.sub("", body) and not ("hushed" in address and code == 404)
        }
        assert bool(leaks) == (who == vendor), leaks
    told = {to for each in mail.outbox if "hushed" in each.subject + each.body for to in each.to}
    assert told == {vendor.email}


@pytest.mark.slow
def test_it_waits_for_release_review_and_the_same_public_files(held, vendor, hub, clock, client):
    review_early(vendor, held, clock)
    assert standing(held) == "review" and "yet to release" in status.of(held).reason

    holding.release(vendor, held.submission, model="acme/launched", now=True)
    assert standing(held) == "review"
    assert "acme/launched is not public" in holding.view(vendor, held.submission).cause

    changed = FILES["model.safetensors"][:-1] + b"\1"
    public = hub.add_model("acme/launched", FILES | {"model.safetensors": changed})
    assert standing(held) == standing(held) == "review"
    assert sum("model.safetensors differs" in each.body for each in mail.outbox) == 1
    with pytest.raises(public_commits.OtherFiles, match=r"model\.safetensors differs"):
        holding.release(vendor, held.submission)

    public.commit(FILES | {"README.md": "Here it is."})
    assert standing(held) == "ranked"
    assert (held.model.hub_id, held.model.revision) == ("acme/launched", public.main)
    assert details.of(held, None).submitter_owns_model
    # A made-up adapter holds its model's name.
    pages = crawl(
        client, (at for at in every_address() if "hushed" not in at and "bundle" not in at)
    )
    assert [address for address, (_, body) in pages.items() if "hushed" in body] == []
    holding.release(vendor, held.submission, model="acme/launched", now=True)  # It can run twice.


@pytest.mark.slow
def test_a_release_at_a_set_time_opens_the_review_then(held, vendor, hub, clock):
    hub.repositories["model", "acme/hushed"].private = False
    holding.release(vendor, held.submission, at=timezone.now() + timedelta(days=3))
    assert standing(held) == "held"
    clock.skip(days=3)
    assert standing(held) == "review"
    make.pass_audits(held)
    clock.skip(days=14)
    assert (standing(held), held.model.hub_id, held.model.private) == (
        "ranked",
        "acme/hushed",
        False,
    )


@pytest.mark.slow
def test_held_results_that_were_never_published_are_counted_beside_one_that_is(
    held, vendor, suite, hub, clock, client
):
    period.withdraw(vendor, held)
    hub.add_model("acme/best", make.model_files())
    best = make.finish_submission(
        submitting.submit(vendor, suite, "acme/best", hold=True).submission
    )
    review_early(vendor, best, clock)
    holding.release(vendor, best.submission, now=True)
    assert standing(best) == "ranked"
    assert "1 other result that it has not" in client.get(best.get_absolute_url()).text


def test_what_the_members_have_seen_cannot_be_held(vendor, suite, hub):
    hub.add_model("acme/seen", make.model_files())
    make.finish_submission(submitting.submit(vendor, suite, "acme/seen").submission)
    with pytest.raises(Conflict, match="too late to hold"):
        submitting.submit(vendor, suite, "acme/seen", hold=True)


@pytest.mark.slow
def test_the_runs_of_a_held_public_model_follow_it_to_its_new_name(vendor, suite, hub, clock):
    for name in ("acme/before", "acme/after"):
        hub.add_model(name, FILES)
    taken = submitting.submit(vendor, suite, "acme/before", hold=True)
    review_early(vendor, result := make.finish_submission(taken.submission), clock)
    holding.release(vendor, result.submission, model="acme/after", now=True)
    assert standing(result) == "ranked"
    newer = make.make_suite("2.0", [*suite.ordered_tasks(), make.make_task(), make.make_task()])
    assert carry_over.submit(vendor, result, newer).submission.price == 0.5


def test_the_hub_is_asked_ever_less_often_about_a_release_that_waits(held, vendor, hub, clock):
    review_early(vendor, held, clock)
    holding.release(vendor, held.submission, model="acme/launched", now=True)
    clock.skip(hours=2)
    assert standing(held) == "review"
    hub.add_model("acme/launched", FILES)
    clock.skip(minutes=4)
    assert standing(held) == "review"
    clock.skip(minutes=1)
    assert standing(held) == "ranked"
