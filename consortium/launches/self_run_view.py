"""A self-run result as its page and its route both show it."""

from datetime import datetime

from django.conf import settings
from pydantic import BaseModel, Field

from consortium.launches.models import SelfRun
from consortium.results.exports.citing import Cited
from consortium.runs.hub import namespaces
from consortium.spec.job import ModelFile


class ListedSelfRun(BaseModel):
    id: str
    model: str
    suite: str
    submitter: str
    state: SelfRun.State
    label: str = Field(description="To be quoted with any of its figures.")
    ratio: float | None = Field(description="Null on a version with sealed tasks.")
    public_ratio: float = Field(description="Over the public tasks.")
    publish_after: datetime | None = Field(description="Null while it is held.")
    published_at: datetime | None


class ClaimedScore(BaseModel):
    name: str
    score: float
    direct_score: float
    reference_score: float


class SelfRunCitation(BaseModel):
    text: str
    bibtex: str
    badge: str = Field(description="Markdown.")


class SelfRunView(ListedSelfRun):
    revision: str = Field(description="A Hub commit, or a digest of the files.")
    files: tuple[ModelFile, ...]
    submitter_owns_model: bool
    trained_on_suite: str
    lapses_at: datetime | None
    finding: str | None
    result: str | None = Field(description="The ordinary result that it was compared with.")
    tasks: list[ClaimedScore]
    citation: SelfRunCitation | None


def in_brief(self_run: SelfRun) -> ListedSelfRun:
    return ListedSelfRun(
        id=self_run.pk,
        model=self_run.name,
        suite=self_run.suite.slug,
        submitter=self_run.organisation.name,
        state=SelfRun.State(self_run.state),
        label=self_run.get_state_display(),
        ratio=None if self_run.is_partial else self_run.ratio,
        public_ratio=self_run.ratio,
        publish_after=self_run.publish_after,
        published_at=self_run.published_at,
    )


def in_full(self_run: SelfRun) -> SelfRunView:
    direct, reference = self_run.direct_scores, self_run.suite.reference.scores
    return SelfRunView(
        **dict(in_brief(self_run)),
        revision=self_run.model.revision,
        files=self_run.model.files,
        submitter_owns_model=namespaces.owns(self_run.organisation, self_run.name),
        trained_on_suite=self_run.trained_on_suite,
        lapses_at=self_run.lapses_at,
        finding=self_run.finding or None,
        result=self_run.result_id,
        tasks=[
            ClaimedScore(
                name=task, score=score, direct_score=direct[task], reference_score=reference[task]
            )
            for task, score in sorted(self_run.scores.items())
        ],
        citation=_citation(self_run),
    )


def _citation(self_run: SelfRun) -> SelfRunCitation | None:
    if self_run.published_at is None:
        return None
    suite, label = self_run.suite, self_run.get_state_display()
    cited = Cited(
        f"self-run-{self_run.pk}",
        f"{self_run.name} on {suite.title}: {self_run.ratio_name} {self_run.ratio:.2f} ({label})",
        f"Suite version {suite.slug}, {self_run}, run by {self_run.organisation}, "
        f"listed {self_run.published_at:%Y-%m-%d}",
        self_run.published_at,
        settings.SITE_URL + self_run.get_absolute_url(),
    )
    badge = cited.badge(f"{suite.slug} self-run")
    return SelfRunCitation(text=cited.text(), bibtex=cited.bibtex(), badge=badge)
