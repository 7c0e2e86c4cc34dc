"""Ways to cite a published result."""

import re
from datetime import datetime
from typing import Any, NamedTuple

import yaml
from django.conf import settings
from pydantic import BaseModel, Field

from consortium.results import exposure, status
from consortium.results.models import AuditState, Result
from consortium.spec.errors import Conflict
from consortium.suites.models import Task

_TEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
# BibTeX counts braces even behind a backslash, so a lone one needs a name.
_TEX |= {"{": r"\textbraceleft{}", "}": r"\textbraceright{}"}
_TEX |= {each: f"\\{each}" for each in "&%$#_"}


class BriefCitation(BaseModel):
    text: str
    bibtex: str
    badge: str = Field(description="Markdown.")


class Citation(BriefCitation):
    model_index: str = Field(description="YAML, for the front matter of a Hub model card.")


class Cited(NamedTuple):
    key: str
    title: str
    note: str
    date: datetime
    address: str

    def citation(self, badge_label: str) -> BriefCitation:
        words = re.sub(r"[^\w .-]", "", f"{settings.CONSORTIUM_NAME} {badge_label}")
        return BriefCitation(
            text=f"{settings.CONSORTIUM_NAME}. {self.title}. {self.note}. {self.address}",
            bibtex=self.bibtex(),
            badge=f"[![{words}]({self.address}badge.svg)]({self.address})",
        )

    def bibtex(self) -> str:
        def tex(words: str) -> str:
            return "".join(_TEX.get(each, each) for each in " ".join(words.split()))

        fields = {
            "author": f"{{{tex(settings.CONSORTIUM_NAME)}}}",
            "title": f"{{{tex(self.title)}}}",
            "note": tex(self.note),
            "year": f"{self.date:%Y}",
            "url": self.address,
        }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
        return f"@misc{{{self.key},\n{lines}}}\n"


def of(result: Result) -> Citation:
    if result.published_at is None:
        raise Conflict("A result can be cited once it is published.")
    cited = Cited(
        f"result-{result.pk}", _title(result), _note(result), result.published_at, address(result)
    )
    citation = cited.citation(badge_label=result.suite.slug)
    return Citation(**dict(citation), model_index=_model_index(result))


def address(result: Result) -> str:
    return settings.SITE_URL + result.get_absolute_url()


def _title(result: Result) -> str:
    model = f"{result.model.hub_id} (commit {result.model.revision[:12]})"
    peak = f", peak {result.peak_ratio:.2f}" if result.peak_ratio else ""
    return f"{model} on {result.suite.title}: ratio {result.ratio:.2f}{peak}"


def _note(result: Result) -> str:
    note = f"Suite version {result.suite.slug}, result {result.pk}, "
    note += f"published {result.published_at:%Y-%m-%d}"
    if seen := exposure.of(result):
        note += f" ({seen})"
    if (now := status.of(result)).stands:
        return note + ", disputed by an audit" * (result.audit_state == AuditState.DISPUTED)
    return (
        f"{note}, superseded by result {now.see}"
        if now.see
        else f"{note}, marked {now.label.lower()}"
    )


def _model_index(result: Result) -> str:
    suite = result.suite
    source = {"name": f"{settings.CONSORTIUM_NAME}. {_note(result)}", "url": address(result)}

    def entry(dataset: dict[str, str], *metrics: tuple[str, str, float]) -> dict[str, Any]:
        return {
            "task": {"type": "text-generation"},
            "dataset": dataset,
            "metrics": [
                {"type": kind, "name": name, "value": round(value, 4)}
                for kind, name, value in metrics
            ],
            "source": dict(source),
        }

    headline = ("ratio", f"Ratio to {suite.reference_id}", result.ratio)
    entries = [entry({"name": suite.title, "type": f"lm-consortium-{suite.slug}"}, headline)]
    for task in suite.ordered_tasks():
        metric = task.spec.definition.scoring.score_name
        # Under the plain name, the Hub would show it beside others' zero-shot scores.
        trained = (f"fine_tuned_{metric}", f"{metric}, after fine-tuning", result.scores[task.name])
        direct = (f"direct_{metric}", f"{metric}, zero-shot", result.direct_scores[task.name])
        entries.append(entry(_dataset(task), trained, direct))
    card = {"model-index": [{"name": result.model.hub_id, "results": entries}]}
    return yaml.safe_dump(card, sort_keys=False, allow_unicode=True, width=200)


def _dataset(task: Task) -> dict[str, str]:
    definition, source = task.spec.definition, task.spec.source
    if source.kind != "hub" or definition.hub is None:
        return {"name": definition.title, "type": task.name}
    found = {"config": definition.hub.config, "revision": source.revision}
    named = {"name": definition.title, "type": definition.hub.dataset}
    return named | {key: value for key, value in found.items() if value}
