"""Nothing about an unpublished result shows at any address that the URL resolver knows."""

import pytest

from consortium.governance.models import Proposal
from consortium.members.models import Organisation
from consortium.operations.tick import tick
from consortium.results.models import Objection, Result
from consortium.results.review import objections, period
from consortium.runs.models import Run, Submission
from consortium.suites.models import Task
from tests.support import factories, linked_suites
from tests.support.crawling import NO_UUID, addresses_from, crawl

pytestmark = [pytest.mark.django_db, pytest.mark.slow]

SECRET = "hush"
# They count acts, votes and waiting runs, and name no model.
MAY_NOTICE = ("/api/v1/audit", "/api/v1/queue", "/api/v1/proposals")


def candidates(route, converter, name):
    """What to try in the place of a parameter: whatever names something hidden, and the rest."""

    def column(rows, field="pk"):
        return list(rows.values_list(field, flat=True))

    hidden = Result.objects.filter(published_at=None)
    section = route.removeprefix("/api/v1").split("/")[1]
    by_section = {
        "results": column(hidden) + column(Result.objects.exclude(published_at=None))[-1:],
        "submissions": column(Submission.objects.filter(requested__contains=SECRET)),
        "objections": column(Objection.objects),
        "proposals": column(Proposal.objects),
        "organisations": column(Organisation.objects.filter(name="Insider"), "slug"),
        "models": ["acme/reference", "acme/ability-0.5", f"{SECRET}/reviewed"],
    }
    by_name = {
        "slug": ["2.0"],
        "digest": column(Task.objects, "digest")[-1:],
        "task": ["b"],
        "split": ["test"],
        "kind": ["add_task", "retire_task"],
    }
    if name in ("id", "pk", "name") or section == "organisations":
        found = by_section.get(section)
    else:
        found = by_name.get(name)
    return found or ([NO_UUID] if converter == "uuid" else [1])


def addresses():
    yield from addresses_from(candidates)
    pair = Result.objects.filter(suite__slug="2.0").values_list("pk", flat=True)
    query = "&".join(f"model={pk}" for pk in pair)
    yield from (f"/compare/?suite=2.0&{query}", f"/api/v1/suites/2.0/comparison?{query}")
    yield from (
        "/api/v1/results?under_review=true",
        "/api/v1/suites/2.0/leaderboard?as_of=2999-01-01",
    )


def hide_results(suite, insider, rival, third):
    """A leader under review with an objection put to the vote, and more that is not public."""

    def submit(name):
        return factories.make_submission(suite, factories.make_model(f"{SECRET}/{name}"), insider)

    reviewed = factories.finish_submission(submit("reviewed"), 0.97, 0.93)
    factories.pass_audits(reviewed)
    objection = objections.object_to(rival, reviewed, "identity", f"{SECRET} is a copy.")
    objections.answer(insider, objection, f"{SECRET} is not.")
    objections.second(third, objection)
    period.withdraw(insider, factories.finish_submission(submit("withdrawn"), 0.97, 0.93))
    submit("queued")
    failing = submit("failed").runs.filter(task__name="b")
    failing.update(state=Run.State.FAILED, fault="model", cause=f"{SECRET}/failed gave NaN.")


def test_no_page_or_route_gives_away_an_unpublished_model(client):
    old = linked_suites.first_version()
    new = linked_suites.version("2.0", "bcd", previous=old)
    linked_suites.run_panels()
    linked_suites.rank(new, 0.5)
    insider = factories.make_delegate(name="Insider")
    rival, third, vendor = (factories.make_delegate(kind=k) for k in ("voting", "voting", "vendor"))
    factories.set_bylaws(review_days=14)
    assert not tick()
    before = crawl(client, (each for each in addresses() if each.startswith("/api/")))

    hide_results(new, insider, rival, third)
    assert not tick() and Proposal.objects.exists()
    public = crawl(client, addresses())
    client.force_login(vendor)
    logged_in = crawl(client, public, headers=factories.bearer(vendor))

    leader = Result.objects.get(model__hub_id=f"{SECRET}/reviewed")
    marks = (SECRET, leader.model.revision[:12], str(leader.ratio)[:6])
    for address, (status, body) in [*public.items(), *logged_in.items()]:
        if SECRET in address:  # A refusal may repeat the name that it was asked for.
            assert status == 404, address
        else:
            assert not any(mark in body for mark in marks), address
    assert sum(status == 200 for status, _ in public.values()) > 60

    moved = [each for each in before if each in public and public[each] != before[each]]
    assert [each for each in moved if not each.startswith(MAY_NOTICE)] == []

    client.force_login(rival)
    (seen,) = crawl(client, [leader.get_absolute_url()]).values()
    assert all(mark in seen[1] for mark in marks[:2])
