"""Taking in a self-run result, listing it, and who may see it."""

import secrets
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import IO

from django.conf import settings
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.utils import timezone

from consortium.launches.evidence_checks import Upload
from consortium.launches.models import SelfRun
from consortium.members import audit, bylaws, mail, roles, setbacks
from consortium.members.models import Delegate, Organisation
from consortium.results import bundles, disclosure, keys
from consortium.runs import quota, terms
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.manifest import SELF_RUN, Manifest, RunEntry
from consortium.stats import ratios
from consortium.suites import store

LONGEST_NAME = 200


def listed() -> QuerySet[SelfRun]:
    public = SelfRun.objects.exclude(published_at=None).order_by("-published_at", "pk")
    return public.select_related("organisation", "suite__reference").defer("manifest", "runs")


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
) -> tuple[SelfRun, bool]:
    """The result, and whether it is new. Until it is listed, sending it again changes its terms."""
    require_right_to_upload(delegate)
    terms.require_brief(trained_on_suite)
    sent, organisation = Upload(evidence), delegate.organisation
    said = {
        "name": name.strip(),
        "trained_on_suite": trained_on_suite.strip(),
        "publish_after": terms.first_date(publish_after),
    }
    _require_plain(name.strip(), trained_on_suite, sent)
    same = organisation.self_runs.filter(evidence=sent.index.digest())
    new = None if same.exists() else _draw_up(organisation, sent)
    with audit.one_act_at_a_time():
        if earlier := same.first():
            return _restate(earlier, said), False
        assert new
        _require_room(organisation)
        sealed = {"self_run": new.pk}
        audit.record(delegate, "self_run.uploaded", sent.suite.slug, sealed=sealed)
        return _restate(new, said), True


def _require_plain(name: str, declaration: str, sent: Upload) -> None:
    model = sent.index.model
    for text in filter(None, (name, model.id, *(file.path for file in model.files))):
        if len(text) > LONGEST_NAME or not text.isprintable():
            raise Refusal(
                f"The name of a model or a file is one line of at most {LONGEST_NAME} characters."
            )
    if not (name or model.id.strip()):
        raise Refusal("Give the model a name.")
    if "\0" in declaration:
        raise Refusal("Text cannot hold a NUL character.")


def _require_room(organisation: Organisation) -> None:
    """They take no device, so they cost no quota; but they take storage."""
    most = bylaws.current().submission_quota
    if organisation.self_runs.filter(created_at__gt=timezone.now() - quota.PERIOD).count() >= most:
        raise quota.OverQuota(
            f"{organisation} has sent its {most} self-run results of the last "
            f"{quota.PERIOD.days} days."
        )


def _draw_up(organisation: Organisation, sent: Upload) -> SelfRun:
    """Nothing is stored until all of it has been checked."""
    _require_room(organisation)
    suite, runs = sent.suite, sent.graded()
    for content in sent.contents():
        store.deposit(content)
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


def _restate(self_run: SelfRun, said: Mapping[str, object]) -> SelfRun:
    changes = {field: v for field, v in said.items() if v and v != getattr(self_run, field)}
    if self_run.published_at is None:
        vars(self_run).update(changes)
        self_run.save()
    elif changes.keys() - {"publish_after"}:
        raise Conflict(f"This evidence is listed already, as {self_run}, and cannot be changed.")
    return self_run


def list_due() -> None:
    """The tick's step, since only the tick holds the signing key."""
    due = Q(publish_after=None) | Q(publish_after__lte=timezone.now())
    setbacks.each_act(
        "Listing a self-run result", SelfRun.objects.filter(due, published_at=None), _list
    )


def _list(self_run: SelfRun) -> None:
    self_run.published_at = now = timezone.now()
    self_run.lapses_at = now + timedelta(days=bylaws.current().self_run_days)
    self_run.manifest = content = _describe(self_run).to_bytes()
    self_run.key, self_run.signature = keys.sign(content)
    self_run.save()
    audit.record(None, "self_run.published", str(self_run))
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
            disclosure.describe_task(self_run, task, runs[task.name])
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
