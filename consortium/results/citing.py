"""Ways to cite a published result."""

import re
from typing import Any

import yaml
from django.conf import settings
from pydantic import BaseModel, Field

from consortium.results.models import Result, Standing
from consortium.spec.errors import Conflict
from consortium.suites.models import Task

_TEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
# BibTeX counts braces even behind a backslash, so a lone one needs a name.
_TEX |= {"{": r"\textbraceleft{}", "}": r"\textbraceright{}"}
_TEX |= {each: f"\\{each}" for each in "&%$#_"}


class Citation(BaseModel):
    text: str
    bibtex: str
    badge: str = Field(description="Markdown.")
    model_index: str = Field(description="YAML, for the front matter of a Hub model card.")


def of(result: Result) -> Citation:
    return Citation(
        text=f"{settings.CONSORTIUM_NAME}. {_title(result)}. {_note(result)}. {address(result)}",
        bibtex=_bibtex(result),
        badge=_badge(result),
        model_index=_model_index(result),
    )


def address(result: Result) -> str:
    return settings.SITE_URL + result.get_absolute_url()


def _title(result: Result) -> str:
    model = f"{result.model.hub_id} (commit {result.model.revision[:12]})"
    return f"{model} on {result.suite.title}: ratio {result.ratio:.2f}"


def _note(result: Result) -> str:
    if result.published_at is None:
        raise Conflict("A result can be cited once it is published.")
    note = f"Suite version {result.suite.slug}, result {result.pk}, "
    note += f"published {result.published_at:%Y-%m-%d}"
    if result.standing == Standing.SUPERSEDED:
        return f"{note}, superseded by result {result.correction}"
    return f"{note}, marked non-compliant" if result.standing == Standing.NON_COMPLIANT else note


def _bibtex(result: Result) -> str:
    def tex(words: str) -> str:
        return "".join(_TEX.get(each, each) for each in " ".join(words.split()))

    fields = {
        "author": f"{{{tex(settings.CONSORTIUM_NAME)}}}",
        "title": f"{{{tex(_title(result))}}}",
        "note": tex(_note(result)),
        "year": f"{result.published_at:%Y}",
        "url": address(result),
    }
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
    return f"@misc{{result-{result.pk},\n{lines}}}\n"


def _badge(result: Result) -> str:
    words = re.sub(r"[^\w .-]", "", f"{settings.CONSORTIUM_NAME} {result.suite.slug}")
    return f"[![{words}]({address(result)}badge.svg)]({address(result)})"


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
        metric = task.spec.definition.scoring.metric
        trained = (metric, f"{metric}, after fine-tuning", result.scores[task.name])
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
