"""Device-hours: whose workers gave them, and what used them. It names no unpublished model."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from typing import Literal, NamedTuple, TypeVar

from django.db.models import Model, QuerySet
from django.db.models.functions import Coalesce
from django.http import HttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header
from pydantic import BaseModel, Field

from consortium.calibration.models import Panel
from consortium.core import csv_text, times
from consortium.governance.models import Pilot
from consortium.members import roles
from consortium.members.models import Delegate, Organisation
from consortium.results import visibility
from consortium.runs import prices
from consortium.runs.models import Attempt, Purpose, Run, Submission
from consortium.runs.prices import DeviceTime
from consortium.runs.scheduler import device_time
from consortium.runs.submissions import holds
from consortium.spec.errors import Refusal


class Account(NamedTuple):
    organisation: str | None
    what: str
    purpose: Purpose | Literal["held"] | None = None


class LedgerLine(DeviceTime):
    organisation: str | None = Field(description="Null for the consortium, or where it is secret.")
    what: str = Field(description="The worker that gave the hours, or the work that used them.")
    purpose: Purpose | Literal["held"] | None = Field(description="Null where they were given.")
    device: str = Field(description="Its kind.")


class Balance(BaseModel):
    organisation: str | None
    given: DeviceTime
    used: DeviceTime = Field(description="Its submissions, previews and pilots, and their audits.")


class DeviceLedger(BaseModel):
    """The hours given and the hours used add up to the same total."""

    first_day: date
    last_day: date
    total: DeviceTime
    balances: list[Balance]
    given: list[LedgerLine]
    used: list[LedgerLine]


# By account and kind of device.
Seconds = dict[tuple[Account, str], float]
Row = TypeVar("Row", bound=Model)


def read(
    member: Delegate, first_day: date | None = None, last_day: date | None = None
) -> DeviceLedger:
    """Both days count, in UTC. Unless they are given, it is this month so far."""
    roles.require_member(member)
    last_day = last_day or timezone.now().date()
    first_day = first_day or last_day.replace(day=1)
    if first_day > last_day:
        raise Refusal(f"The period cannot end on {last_day}, before it starts on {first_day}.")
    period = datetime.combine(first_day, time.min, UTC), datetime.combine(last_day, time.max, UTC)
    fields = "kind", "device__worker__organisation__name", "device__worker__name", "run"
    rows = list(device_time.seconds_by(Attempt.objects.all(), *period, *fields))
    # Read afterwards, so that it has every run of those rows.
    accounts = dict(
        _accounts(member.organisation, device_time.within(Attempt.objects.all(), *period))
    )
    given: Seconds = defaultdict(float)
    used: Seconds = defaultdict(float)
    for (kind, owner, worker, run), seconds in rows:
        given[Account(owner, worker), kind] += seconds
        used[accounts[run], kind] += seconds
    names = sorted({account.organisation for account, _ in (*given, *used)}, key=_own_last)
    return DeviceLedger(
        first_day=first_day,
        last_day=last_day,
        total=prices.of((kind, seconds) for (_, kind), seconds in given.items()),
        balances=[
            Balance(organisation=name, given=_sum(given, name), used=_sum(used, name))
            for name in names
        ],
        given=_lines(given),
        used=_lines(used),
    )


def as_csv(ledger: DeviceLedger) -> HttpResponse:
    columns = ("organisation", "purpose", "what", "device", "hours", "price", "currency")
    period = ledger.first_day, ledger.last_day
    rows = (
        [*period, side, *(csv_text.inert(getattr(line, column)) for column in columns)]
        for side, lines in (("given", ledger.given), ("used", ledger.used))
        for line in lines
    )
    text = csv_text.write(["first_day", "last_day", "side", *columns], rows)
    name = content_disposition_header(True, "device-hours-{}-to-{}.csv".format(*period))
    return HttpResponse(text, "text/csv; charset=utf-8", headers={"Content-Disposition": name})


def _accounts(viewer: Organisation, attempts: QuerySet[Attempt]) -> Iterator[tuple[int, Account]]:
    """A run that several share is charged to the one that asked for it, and an audit likewise."""
    runs = Run.objects.filter(pk__in=attempts.values("run"))
    runs = runs.annotate(source=Coalesce("original", "pk"))
    sources = Run.objects.filter(pk__in=runs.values("source"))
    askers, found = dict(_askers(viewer, sources)), {}
    for pk, purpose, organisation, name in sources.values_list(
        "pk", "purpose", "organisation", "organisation__name"
    ):
        # Nothing else says who has asked for a preview, or for runs that a held submission has.
        what = "Previews" if purpose == Purpose.PREVIEW else "Other runs"
        other = Account(name if organisation == viewer.pk else None, what, Purpose(purpose))
        found[pk] = askers.get((pk, purpose, organisation), other)
    for pk, source, secret_to in runs.values_list("pk", "source", "secret_to"):
        account = found[source]
        if secret_to not in (None, viewer.pk):
            yield pk, Account(None, "Held until it is published", "held")
        elif source != pk:
            yield pk, account._replace(purpose=Purpose.AUDIT)
        else:
            yield pk, account


def _askers(
    viewer: Organisation, runs: QuerySet[Run]
) -> Iterator[tuple[tuple[int, str, int | None], Account]]:
    """By run, purpose and organisation. Of several that fit, the earliest comes last."""
    for panel, run in _with_runs(Panel.objects.select_related("old", "new"), "runs", runs):
        yield (run, Purpose.PANEL, None), Account(None, f"The link from {panel}", Purpose.PANEL)
    for pilot, run in _with_runs(
        Pilot.objects.select_related("proposal__organisation"), "runs", runs
    ):
        proposal, purpose = pilot.proposal, Purpose.PILOT
        proposed = Account(_name(proposal.organisation), f"Proposal {proposal.pk}", purpose)
        yield (run, purpose, proposal.organisation_id), proposed
    submissions = Submission.objects.select_related("organisation", "suite", "model", "hold")
    published = set(visibility.published().values_list("submission", flat=True))
    accounts: dict[Submission, Account | None] = {}
    for relation in ("dropped_runs", "runs"):
        for each, run in _with_runs(submissions.order_by("created_at"), relation, runs):
            if each not in accounts:
                shown = each.organisation == viewer or not holds.conceals(each)
                accounts[each] = _of_submission(each, each.pk in published) if shown else None
            if account := accounts[each]:
                yield (run, each.purpose, each.organisation_id), account


def _of_submission(submission: Submission, is_published: bool) -> Account:
    model = submission if is_published else "An unpublished model"
    what = f"{model} on {submission.suite.slug}, submitted {times.in_words(submission.created_at)}"
    return Account(_name(submission.organisation), what, submission.purpose)


def _name(organisation: Organisation | None) -> str | None:
    return organisation.name if organisation else None


def _with_runs(
    rows: QuerySet[Row], relation: str, runs: QuerySet[Run]
) -> Iterator[tuple[Row, int]]:
    """The latest first."""
    rows = rows if rows.ordered else rows.order_by("pk")
    pairs = list(rows.filter(**{f"{relation}__in": runs}).reverse().values_list("pk", relation))
    found = rows.in_bulk({pk for pk, _ in pairs})
    return ((found[pk], run) for pk, run in pairs)


def _sum(seconds: Seconds, organisation: str | None) -> DeviceTime:
    own = (
        (kind, spent)
        for (account, kind), spent in seconds.items()
        if account.organisation == organisation
    )
    return prices.of(own)


def _lines(seconds: Seconds) -> list[LedgerLine]:
    lines = (
        LedgerLine(**account._asdict(), device=kind, **dict(prices.of([(kind, spent)])))
        for (account, kind), spent in seconds.items()
    )
    return sorted(lines, key=lambda line: (_own_last(line.organisation), -line.hours, line.what))


def _own_last(organisation: str | None) -> tuple[bool, str]:
    return organisation is None, (organisation or "").casefold()
