"""A self-run result as its page and its route both show it."""

from datetime import datetime
from typing import Annotated

from django.conf import settings
from pydantic import BaseModel, Field

from consortium.core.row_views import From, RowView
from consortium.launches.models import SelfRun
from consortium.results.exports.citing import BriefCitation, Cited
from consortium.runs.hub import namespaces
from consortium.spec.job import ModelFile


class ListedSelfRun(RowView):
    id: str
    model: Annotated[str, From("name")]
    suite: Annotated[str, From("suite.slug")]
    submitter: Annotated[str, From("organisation.name")]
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


class SelfRunView(ListedSelfRun):
    revision: str = Field(description="A Hub commit, or a digest of the files.")
    files: Annotated[tuple[ModelFile, ...], From("model.files")]
    submitter_owns_model: bool
    trained_on_suite: str
    lapses_at: datetime | None
    finding: str | None
    result: str | None = Field(description="The ordinary result that it was compared with.")
    tasks: list[ClaimedScore]
    citation: BriefCitation | None


def in_brief(self_run: SelfRun) -> ListedSelfRun:
    return ListedSelfRun.of(
        self_run,
        label=self_run.get_state_display(),
        ratio=None if self_run.is_partial else self_run.ratio,
        public_ratio=self_run.ratio,
    )


def in_full(self_run: SelfRun) -> SelfRunView:
    direct, reference = self_run.direct_scores, self_run.suite.reference.scores
    return SelfRunView.of(
        self_run,
        **dict(in_brief(self_run)),
        revision=self_run.model.revision,
        submitter_owns_model=namespaces.owns(self_run.organisation, self_run.name),
        result=self_run.result_id,
        tasks=[
            ClaimedScore(
                name=task, score=score, direct_score=direct[task], reference_score=reference[task]
            )
            for task, score in sorted(self_run.scores.items())
        ],
        citation=_citation(self_run),
    )


def _citation(self_run: SelfRun) -> BriefCitation | None:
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
    return cited.citation(f"{suite.slug} self-run")
