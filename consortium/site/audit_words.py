"""Entries of the audit log as sentences, with links. They say no more than is public elsewhere."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from django.http import Http404
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import Truncator

from consortium.core import times
from consortium.governance import rights
from consortium.members import resolutions
from consortium.members.models import AuditEntry, Delegate, Organisation
from consortium.results import visibility
from consortium.suites.models import SuiteVersion

# Each follows the name of whoever acted, and `{}` is the entry's subject.
WORDS = {
    "audit.concluded": "concluded {}",
    "ballot.cast": "entered a ballot on {}",
    "board.imported": "imported the board {}",
    "board.removed": "removed the board {}",
    "bylaws.adopted": "adopted {} of the bylaws",
    "chair.appointed": "appointed {} as chair",
    "chair.resigned": "gave up the chair, held by {}",
    "chair.vacated": "declared vacant the chair, held by {}",
    "delegate.invited": "invited a delegate for {}",
    "delegate.joined": "enrolled {}",
    "delegate.readdressed": "changed the address of {}",
    "delegate.removed": "removed {}",
    "delegate.renamed": "corrected the name of {}",
    "delegate.uninvited": "withdrew an invitation to act for {}",
    "hold.kept": "was told to keep holding a result on {}",
    "hold.released": "was told to release a held result on {}",
    "hold.review_opened": "was told to open the review of a held result on {}",
    "key.adopted": "adopted the signing key {}",
    "link.frozen": "froze the link from {}",
    "link.refused": "refused the link from {}",
    "namespace.given_up": "gave up the Hub namespace {}",
    "namespace.proved": "proved the Hub namespace {}",
    "objection.answered": "answered {}",
    "objection.dismissed": "dismissed {}",
    "objection.lapsed": "let lapse {}",
    "objection.moot": "dropped as moot {}",
    "objection.put_to_vote": "put to the vote {}",
    "objection.raised": "raised {}",
    "objection.seconded": "seconded {}",
    "objection.upheld": "upheld {}",
    "objection.withdrawn": "withdrew {}",
    "operator.invited": "had its operator invite a new delegate for {}",
    "operator.reset_second_factor": "had its operator turn off the second factor of {}",
    "operator.set": "changed whether {} is an operator",
    "organisation.admitted": "admitted {}",
    "organisation.affiliation_changed": "changed the affiliation of {}",
    "organisation.applied": "received an application from {}",
    "organisation.lapsed": "ended the application of {}",
    "organisation.renamed": "renamed {}",
    "organisation.role_changed": "changed the role of {}",
    "organisation.suspended": "suspended {}",
    "panel.named": "named the panel that links {}",
    "pilot.retried": "ran again the pilot of {}",
    "pilot_panel.adopted": "adopted pilot {}",
    "preview.asked": "received a request for a preview on {}",
    "preview.cancelled": "cancelled a preview on {}",
    "proposal.amended": "amended {}",
    "proposal.discussed": "commented on {}",
    "proposal.drafted": "drafted {}",
    "proposal.enacted": "enacted {}",
    "proposal.introduced": "put to the members {}",
    "proposal.redrafted": "redrafted {}",
    "proposal.seconded": "seconded {}",
    "proposal.unseconded": "dropped the second of {}",
    "proposal.void": "could not enact {}",
    "proposal.withdrawn": "withdrew {}",
    "queue.paused": "paused the {}",
    "queue.procedure_required": "required {} of its workers",
    "queue.resumed": "resumed the {}",
    "resolution.adopted": "adopted a new text of the {}",
    "result.amended": "changed the terms of {}",
    "result.disproved": "took off the board, as disproved, {}",
    "result.marked": "marked as non-compliant {}",
    "result.published": "published {}",
    "result.under_review": "opened the review of {}",
    "result.withdrawn": "withdrew {}",
    "runs.retried": "queued {} again",
    "software.requeued": "queued again the runs of release {}",
    "self_run.concluded": "concluded {}",
    "self_run.published": "listed {}",
    "self_run.recorded": "recorded an act on {}",
    "self_run.uploaded": "sent a self-run result on {}",
    "submission.amended": "changed the terms of a submission to {}",
    "submission.cancelled": "cancelled a submission to {}",
    "submission.made": "made a submission to {}",
    "submission.retried": "retried a submission to {}",
    "suite.closing": "set a closing date for {}",
    "suite.released": "released {}",
    "task.entrusted": "named the custodians of {}",
    "task.opened": "opened {}",
    "task.read": "read what is sealed of {}",
    "token.issued": "made API {}",
    "token.revoked": "revoked API {}",
    "vote.abandoned": "abandoned the vote on {}",
    "vote.closed": "counted the vote on {}",
    "vote.opened": "opened the vote on {}",
    "worker.assigned": "named who gives the worker {}",
    "worker.distrusted": "ceased to trust the worker {} with sealed tasks",
    "worker.trusted": "trusted the worker {} with sealed tasks",
    "worker.enrolled": "enrolled the worker {}",
    "worker.outvoted": "found that two others had outvoted worker {}",
    "worker.requeued": "queued again the runs of the worker {}",
    "worker.revoked": "revoked the worker {}",
}
TOPICS = sorted({act.partition(".")[0] for act in WORDS})


@dataclass(frozen=True)
class Named:
    text: str
    path: str = ""

    def html(self) -> SafeString:
        return format_html('<a href="{1}">{0}</a>' if self.path else "{0}", self.text, self.path)


def sentence(entry: AuditEntry) -> SafeString:
    """An act that has no words here is still shown, under its own name."""
    actor = _organisation(entry.actor) if entry.actor else Named("The consortium")
    if words := WORDS.get(entry.act):
        return format_html(f"{{}} {words}.", actor.html(), _subject(entry).html())
    return format_html("{}: {} {}.", actor.html(), entry.act, _subject(entry).html())


def details(entry: AuditEntry) -> list[str]:
    """What else it says. Only a reason is given in full; the API has all of the rest."""
    return [
        _named(name, value) if name == "reason" else Truncator(_named(name, value)).chars(300)
        for name, value in entry.details.items()
    ]


def _named(name: str, value: object) -> str:
    return f"{name.replace('_', ' ')}: {_in_words(value)}"


def _in_words(value: object) -> str:
    match value:
        case None | "" | []:
            return "none"
        case bool():
            return "yes" if value else "no"
        case dict():
            pairs = (f"{name.replace('_', ' ')} {_in_words(each)}" for name, each in value.items())
            return ", ".join(pairs) or "none"
        case list():
            return ", ".join(map(_in_words, value))
        case str() if re.fullmatch(r"\d{4}-\d\d-\d\d[T ][\d:.]+\+00:00", value):
            with suppress(ValueError):
                return times.in_words(datetime.fromisoformat(value))
    return re.sub(r"\b([0-9a-f]{12})[0-9a-f]{28,}\b", r"\1…", str(value))


def _subject(entry: AuditEntry) -> Named:
    topic, subject = entry.act.partition(".")[0], entry.subject
    if topic in ("organisation", "delegate", "operator") and " " not in subject:
        return _organisation(subject)
    if topic == "task":
        with suppress(Http404):
            return Named(f"the task {rights.task_for(None, subject)}", f"/tasks/{subject}/")
        return Named("a task that is not public")
    if topic in ("suite", "submission", "preview", "hold") or entry.act == "self_run.uploaded":
        suite = SuiteVersion.objects.filter(slug=subject).first()
        return Named(suite.title, f"/suites/{subject}/") if suite else Named(subject)
    if topic in ("result", "objection"):
        return _result(subject if topic == "objection" else f"result {subject}")
    if entry.act == "resolution.adopted":
        adopted = resolutions.versions(subject).get(number=entry.details["version"])
        return Named(str(adopted).lower(), adopted.get_absolute_url())
    if match := re.fullmatch(r"(proposal|delegate|version) (\d+)", subject):
        return _numbered(match[1], int(match[2]), is_chair=topic == "chair") or Named(subject)
    return Named(subject)


def _organisation(slug: str) -> Named:
    if (organisation := Organisation.objects.filter(slug=slug).first()) is None:
        return Named(slug)
    return Named(organisation.name, f"/organisations/{slug}/" if organisation.admitted_at else "")


def _result(words: str) -> Named:
    """From words that end in a result's id."""
    number = words.rpartition(" ")[2]
    result = visibility.published().filter(pk=number).select_related("model").first()
    return Named(f"{words} ({result.model})", f"/results/{number}/") if result else Named(words)


def _numbered(noun: str, number: int, *, is_chair: bool) -> Named | None:
    if noun == "version":
        return Named(f"version {number}", f"/bylaws/{number}/")
    if noun == "proposal":
        if (proposal := rights.visible_to(None).filter(pk=number).first()) is None:
            return None
        return Named(f"proposal {number}, “{proposal}”", proposal.get_absolute_url())
    if (delegate := Delegate.objects.filter(pk=number).first()) is None:
        return None
    # Of all delegates, only the chair is known to the public by name.
    return Named(delegate.public_name if is_chair else f"a delegate of {delegate.organisation}")
