"""Who gave and who used how many device-hours, and what those cost."""

import csv
from datetime import date, timedelta
from io import StringIO

import pytest
from django.core.management import call_command
from django.db.models import F

from consortium.operations import ledger
from consortium.operations.tick import tick
from consortium.runs.execution import attempts
from consortium.runs.models import Attempt, Purpose
from consortium.runs.submissions import cost_estimate, holds, planning
from tests.support import factories as make
from tests.support.stand_ins.simulated_workers import SimulatedWorker, let_pass
from tests.support.voting import task_terms

pytestmark = pytest.mark.django_db
EVER = {"first_day": date(2000, 1, 1)}


def hours(lines):
    return {(line.organisation, line.purpose): round(line.hours, 2) for line in lines}


@pytest.fixture
def member(settings):
    settings.HOUR_PRICES = {"A10": 1, "A100": 2.5}
    return make.make_delegate(name="=North")


def test_each_gpu_counts_for_its_owner_and_for_whoever_asked(member, client):
    make.set_bylaws(review_days=1, retest_share=0, retrain_share=0)
    suite, vendor = make.make_suite(tasks=1), make.make_delegate(kind="vendor", name="Acme")
    submission = make.make_submission(suite, make.make_model("acme/unannounced"), vendor)
    rack = SimulatedWorker("rack", "cuda:0,1", description="2 × NVIDIA A100")
    call_command("worker", "assign", "rack", f"--organisation={member.organisation.slug}")
    rack.work(seconds=3600)
    assert not tick() and SimulatedWorker(description="T4").work(seconds=1800).original

    book = ledger.read(member, **EVER)
    assert hours(book.given) == {("=North", None): 2, (None, None): 0.5}
    assert hours(book.used) == {("Acme", "submission"): 2, ("Acme", "audit"): 0.5}
    assert [(line.device, line.price and round(line.price, 1)) for line in book.given] == [
        ("NVIDIA A100", 5),
        ("T4", None),
    ]
    assert book.total.price is None

    client.force_login(member, "django.contrib.auth.backends.ModelBackend")
    places = "/ledger/", "/ledger.csv", "/api/v1/ledger", "/api/v1/ledger.csv"
    page, table, route, same = (
        client.get(place, EVER, headers=make.bearer(member)).text for place in places
    )
    assert table == same and next(csv.DictReader(StringIO(table)))["organisation"] == "'=North"
    assert all("Acme" in text and "unannounced" not in text for text in (page, table, route))
    assert client.get("/ledger/", {"last_day": "soon"}).status_code == 422
    assert client.get("/api/v1/ledger", headers=make.bearer(vendor)).status_code == 403

    submission.results.update(published_at=submission.created_at)
    assert "acme/unannounced" in ledger.read(member, **EVER).used[0].what


def test_held_work_and_previews_name_their_organisation_only_to_itself(member):
    suite, holder = make.make_suite(tasks=1), make.make_delegate(name="Holder")
    holds.place(make.make_submission(suite, delegate=holder))
    planning.ensure_suite_runs(make.make_model(), suite, Purpose.PREVIEW, holder.organisation)
    worker = SimulatedWorker(trusted=True)
    worker.work(seconds=3600), worker.work(seconds=3600)
    assert hours(ledger.read(member, **EVER).used) == {(None, "held"): 1, (None, "preview"): 1}
    own = hours(ledger.read(holder, **EVER).used)
    assert own == {("Holder", "submission"): 1, ("Holder", "preview"): 1}


def test_an_attempt_counts_until_its_last_heartbeat_and_for_the_days_that_it_spans(member):
    make.make_submission(make.make_suite(tasks=1))
    worker = SimulatedWorker()
    worker.take()
    let_pass(72)
    worker.heartbeat()
    let_pass(1000)
    attempts.expire_leases()
    assert Attempt.objects.get().outcome == "lost"
    assert ledger.read(member, **EVER).total.hours == pytest.approx(0.02, abs=0.001)

    Attempt.objects.update(started_at="2020-01-31 23:00Z", heard_at="2020-02-01 02:00Z")
    months = [ledger.read(member, last_day=date(2020, *day)) for day in ((1, 31), (2, 29))]
    assert [each.total.hours for each in months] == pytest.approx([1, 2])


def test_a_quote_gives_the_price_of_its_device_time(member):
    suite = make.make_suite(tasks=1)
    measured = make.make_submission(suite).model
    SimulatedWorker(device="cuda:0,1", description="2 × A100").work(seconds=3600)
    model = make.make_model(parameters=measured.parameters)
    quote = cost_estimate.estimate(member.organisation, model, suite)
    assert (quote.device_seconds, quote.price) == pytest.approx((7200, 5), rel=0.01)


def test_a_proposal_shows_what_its_pilot_has_cost_and_will(member, assembly, client):
    make.make_suite(tasks=1)
    proposal = assembly.propose("add_task", **task_terms())
    SimulatedWorker(description="A100").work(seconds=0)
    assembly.clock.skip(hours=1)
    Attempt.objects.update(heard_at=F("started_at") + timedelta(hours=1))
    page = client.get(proposal.get_absolute_url()).text
    assert "It has used 60 min of device time (2.50 USD)" in page
    assert ledger.read(member, **EVER).used[0].what == f"Proposal {proposal.pk}"
