"""Taking in a self-run result, changing or withdrawing it, listing it, and who may see it."""

import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import IO

from django.conf import settings
from django.db.models import QuerySet
from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.launches.evidence_checks import Upload
from consortium.launches.models import SelfRun
from consortium.members import audit_log, bylaws, mail, retries, roles
from consortium.members.models import Delegate, Organisation
from consortium.results.signing import bundles, disclosure, keys
from consortium.runs.submissions import quota, terms
from consortium.spec.bundle.manifest import SELF_RUN, Manifest, RunEntry
from consortium.spec.errors import Conflict, Forbidden, Refusal
from consortium.stats import ratios
from consortium.suites import store

State = SelfRun.State
LONGEST_NAME = 200


def _for_lists() -> QuerySet[SelfRun]:
    joined = SelfRun.objects.select_related("organisation", "suite__reference")
    return joined.defer("manifest", "runs")


def listed() -> QuerySet[SelfRun]:
    return _for_lists().exclude(published_at=None).order_by("-published_at", "pk")


def sent_by(organisation: Organisation) -> QuerySet[SelfRun]:
    """Listed or not, newest first."""
    return _for_lists().filter(organisation=organisation).order_by("-created_at", "pk")


def newest(slug: str, most: int) -> Iterable[SelfRun]:
    """Most versions have none, which is far quicker to ask than for the rows and their joins."""
    if not SelfRun.objects.filter(suite__slug=slug).exists():
        return ()
    return listed().filter(suite__slug=slug)[:most]


def find(viewer: roles.Viewer, id: str) -> SelfRun:
    """Until its date, it is there only for its submitter."""
    found = SelfRun.objects.filter(pk=id).first()
    if found and (found.published_at or roles.acts_for(viewer, found.organisation_id)):
        return found
    raise Http404("There is no such self-run result, or it is not public.")


def require_right_to_upload(delegate: Delegate) -> None:
    roles.require_submitter(delegate)
    if not bylaws.current().self_run_results:
        raise Conflict("This consortium's bylaws allow no self-run results.")


def upload(
    delegate: Delegate,
    evidence: IO[bytes],
    *,
    name: str = "",
    trained_on_suite: str = "",
    publish_after: datetime | None = None,
    now: bool = False,
    hold: bool = False,
    needs_time: bool = True,
) -> tuple[SelfRun, bool]:
    """The result, and whether it is new. Sending the same file again is an amendment.

    A new one must say when it is listed. Without `needs_time`, it is held if it does not.
    """
    require_right_to_upload(delegate)
    timing = terms.Timing(publish_after, now, hold)
    terms.require_brief(trained_on_suite)
    sent, organisation = Upload(evidence), delegate.organisation
    model = sent.index.model
    _require_plain(model.id, *(file.path for file in model.files))
    if not (name.strip() or model.id.strip()):
        raise Refusal("Give the model a name.")
    same = organisation.self_runs.filter(evidence=sent.index.digest())
    if needs_time and not timing and not same.exclude(state=State.WITHDRAWN).exists():
        raise terms.NoTime("Say when it is to be listed.")
    new = None
    if not same.exists():
        _change(SelfRun(), name, trained_on_suite, timing)  # Refuse these before the slow part.
        new = _create(organisation, sent)
    with global_lock():
        if earlier := same.first():
            _restate(delegate, earlier, name, trained_on_suite, timing)
            return earlier, False
        assert new
        _require_room(organisation)
        _change(new, name, trained_on_suite, timing)
        new.trained_on_suite = terms.inherited(new.trained_on_suite, organisation, model)
        new.save()
        _record(delegate, "uploaded", new)
        return new, True


def require_own(delegate: Delegate, self_run: SelfRun) -> None:
    if not roles.acts_for(delegate, self_run.organisation_id):
        raise Forbidden("Only the organisation that sent this result can do this.")
    self_run.refresh_from_db()


def require_pending(delegate: Delegate, self_run: SelfRun) -> None:
    require_own(delegate, self_run)
    if self_run.published_at:
        raise Conflict("This result is listed, so it can be neither withdrawn nor changed.")
    if self_run.state == State.WITHDRAWN:
        raise Conflict("This result has been withdrawn. To have it back, send its file again.")


@global_lock()
def amend(
    delegate: Delegate,
    self_run: SelfRun,
    *,
    name: str = "",
    trained_on_suite: str = "",
    publish_after: datetime | None = None,
    now: bool = False,
    hold: bool = False,
) -> None:
    """What is left out stays as it is, and the declaration is only added to."""
    require_pending(delegate, self_run)
    timing = terms.Timing(publish_after, now, hold)
    if not (name.strip() or trained_on_suite.strip() or timing):
        raise Refusal("Give a name, a time, or something to add to the declaration.")
    if now or publish_after:
        require_right_to_upload(delegate)
    _restate(delegate, self_run, name, trained_on_suite, timing)


@global_lock()
def withdraw(delegate: Delegate, self_run: SelfRun) -> None:
    """Its row stays, since its declaration follows the weights. Doing it twice is harmless."""
    require_own(delegate, self_run)
    if self_run.state != State.WITHDRAWN:
        require_pending(delegate, self_run)
        self_run.state, self_run.publish_after = State.WITHDRAWN, None
        self_run.save()
        _record(delegate, "withdrawn", self_run)


def _restate(
    delegate: Delegate, self_run: SelfRun, name: str, addition: str, timing: terms.Timing
) -> None:
    if self_run.published_at:
        if timing.delays or _change(self_run, name, addition, terms.Timing()):
            raise Conflict(f"This evidence is listed already, as {self_run}, and cannot change.")
    elif _change(self_run, name, addition, timing) or self_run.state == State.WITHDRAWN:
        self_run.state = State.UNVERIFIED
        self_run.save()
        _record(delegate, "amended", self_run)


def _change(self_run: SelfRun, name: str, addition: str, timing: terms.Timing) -> bool:
    """Apply what was asked for and nothing else, without saving. Says whether anything changed."""
    _require_plain(name.strip())
    if "\0" in addition:
        raise Refusal("Text cannot hold a NUL character.")
    before = self_run.name, self_run.trained_on_suite, self_run.publish_after
    after = (
        name.strip() or self_run.name,
        terms.extended(self_run.trained_on_suite, addition),
        timing.applied_to(self_run.publish_after, self_run.created_at),
    )
    self_run.name, self_run.trained_on_suite, self_run.publish_after = after
    return after != before


def _record(delegate: Delegate, act: str, self_run: SelfRun) -> None:
    """The public log says neither whose launch is near, nor when."""
    sealed = {
        term: getattr(self_run, term) for term in ("name", "trained_on_suite", "publish_after")
    }
    sealed |= {"act": act, "self_run": self_run.pk, "organisation": delegate.organisation.slug}
    audit_log.record(None, "self_run.recorded", "an unlisted self-run result", sealed=sealed)


def _require_plain(*names: str) -> None:
    if any(len(name) > LONGEST_NAME or not name.isprintable() for name in names):
        raise Refusal(
            f"The name of a model or a file is one line of at most {LONGEST_NAME} characters."
        )


def _require_room(organisation: Organisation) -> None:
    """They take no device, so they cost no quota; but they take storage."""
    most = bylaws.current().submission_quota
    if organisation.self_runs.filter(created_at__gt=timezone.now() - quota.PERIOD).count() >= most:
        raise quota.OverQuota(
            f"{organisation} has sent its {most} self-run results of the last "
            f"{quota.PERIOD.days} days."
        )


def _create(organisation: Organisation, sent: Upload) -> SelfRun:
    """Nothing is stored until all of it has been checked."""
    _require_room(organisation)
    suite, runs = sent.suite, sent.graded()
    for content in sent.contents():
        store.put_pending(content)
    scores, direct_scores = (
        {task: ratios.task_score(getattr(run, field) for run in its) for task, its in runs.items()}
        for field in ("score", "direct_score")
    )
    reference = {task: suite.reference.scores[task] for task in scores}
    return SelfRun(
        id=secrets.token_hex(6),
        suite=suite,
        organisation=organisation,
        evidence=sent.index.digest(),
        name=sent.index.model.id,
        claimed=sent.index.model.to_json(),
        runs={task: [run.to_json() for run in its] for task, its in runs.items()},
        scores=scores,
        direct_scores=direct_scores,
        ratio=ratios.ratio(scores, reference, suite.floor),
        compared_until=terms.EARLIEST_DATE,
    )


def list_due() -> None:
    """The tick's step, since only the tick holds the signing key."""
    due = SelfRun.objects.filter(publish_after__lte=timezone.now(), published_at=None)
    retries.each_act("Listing a self-run result", due, _list)


def _list(self_run: SelfRun) -> None:
    self_run.published_at = now = timezone.now()
    self_run.lapses_at = now + timedelta(days=bylaws.current().self_run_days)
    self_run.manifest = content = _describe(self_run).to_bytes()
    self_run.key, self_run.signature = keys.sign(content)
    self_run.save()
    audit_log.record(None, "self_run.published", str(self_run))
    mail.notify(
        {*roles.members(), self_run.organisation},
        f"{self_run.name} is listed as {SELF_RUN}",
        f"{self_run.organisation} has run {self_run.suite} on its own machine. Members can object.",
        self_run.get_absolute_url(),
    )


def _describe(self_run: SelfRun) -> Manifest:
    suite, tasks = disclosure.describe_suite(self_run.suite), self_run.suite.ordered_tasks()
    if self_run.is_partial:
        suite = suite.model_copy(update={"tasks": tuple(task.digest for task in tasks)})
    runs = {task: [RunEntry(**run) for run in its] for task, its in self_run.runs.items()}
    return Manifest(
        format=2,
        caveat="self-run, unverified",
        result=self_run.pk,
        consortium=settings.CONSORTIUM_NAME,
        site=settings.SITE_URL,
        submitter=self_run.organisation.name,
        trained_on_suite=self_run.trained_on_suite,
        published_at=self_run.published_at,
        model=self_run.model.model_copy(update={"id": self_run.name}),
        suite=suite,
        ratio=self_run.ratio,
        tasks=tuple(
            disclosure.describe_task(self_run.suite, task, runs[task.name])
            for task in tasks
            if task.name in runs
        ),
    )


def bundle_response(self_run: SelfRun, request: HttpRequest, *, redirect: bool) -> HttpResponseBase:
    if self_run.key is None:
        raise Conflict("A self-run result is signed when it is listed.")
    content, signature = bytes(self_run.manifest), bytes(self_run.signature)
    signed = bundles.Signed(self_run.suite, content, signature, self_run.key)
    return bundles.respond(signed, f"self-run-{self_run.pk}.zip", request, redirect=redirect)
