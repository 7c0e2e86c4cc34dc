"""Published results in the EvalEval coalition's format, Every Eval Ever.

Our metrics have names of their own, so that a score after fine-tuning is never pooled with others'
zero-shot scores.
"""

import json
import uuid
import zipfile
from collections import defaultdict
from typing import IO, Any

from django.conf import settings
from django.db.models import QuerySet
from django.utils.text import slugify

from consortium.boards import catalogue
from consortium.boards.records import Entry
from consortium.results import exposure, status, visibility
from consortium.results.exports import citing
from consortium.results.exposure import Exposure
from consortium.results.models import Result
from consortium.spec.errors import Conflict
from consortium.spec.records import digest_of
from consortium.stats import bootstrap
from consortium.suites.models import SuiteVersion, Task

SCHEMA_VERSION = "0.3.0"
NAMESPACE = "lm_consortium"

Json = dict[str, Any]


def of_result(result: Result) -> Json:
    if result.published_at is None:
        raise Conflict("A result can be exported once it is published.")
    releases = _releases(Result.objects.filter(pk=result.pk))[result.pk]
    tasks, entry = result.suite.ordered_tasks(), catalogue.entry_of(result)
    return _record(result, tasks, entry, releases, exposure.of(result))


def write_folder(suite: SuiteVersion, file: IO[bytes]) -> None:
    """A ZIP of the version's board, laid out as that project's repository is."""
    results, tasks = visibility.ranked(suite), suite.ordered_tasks()
    board, releases = catalogue.contents(catalogue.find(suite.slug)), _releases(results)
    exposures = exposure.Exposures()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as folder:
        for result in results.select_related("model", "organisation").order_by("pk").iterator():
            result.suite = suite
            entry = board.entries.get(result.pk) if board else None
            record = _record(result, tasks, entry, releases[result.pk], exposures.of(result))
            folder.writestr(_path(result), json.dumps(record, indent=2))


def collection(suite: SuiteVersion) -> str:
    return f"{slugify(settings.CONSORTIUM_NAME) or NAMESPACE}-{suite.slug}"


def _path(result: Result) -> str:
    """The name has a random UUID's form, yet is the same in every export, which so adds no twin."""
    name = uuid.UUID(digest_of(citing.address(result).encode())[:32], version=4)
    developer, _, model = result.model.hub_id.rpartition("/")
    return f"data/{collection(result.suite)}/{developer or 'unknown'}/{model}/{name}.json"


def _releases(results: QuerySet[Result]) -> dict[str, list[str]]:
    found = defaultdict(list)
    pairs = results.values_list("pk", "gradings__run__release").distinct()
    for result_id, release in sorted(pair for pair in pairs if pair[1]):
        found[result_id].append(release)
    return found


def _record(
    result: Result,
    tasks: list[Task],
    entry: Entry | None,
    releases: list[str],
    seen: Exposure | None,
) -> Json:
    assert result.published_at
    suite, model, now = result.suite, result.model, status.of(result)
    published = f"{result.published_at.timestamp():.6f}"
    return {
        "schema_version": SCHEMA_VERSION,
        "evaluation_id": f"{collection(suite)}/{model.hub_id.replace('/', '_')}/{published}",
        "evaluation_timestamp": result.created_at.isoformat(),
        "retrieved_timestamp": published,
        "source_metadata": {
            "source_name": f"{settings.CONSORTIUM_NAME}: {suite.title}",
            "source_type": "evaluation_run",
            "source_organization_name": settings.CONSORTIUM_NAME,
            "source_organization_url": settings.SITE_URL,
            "evaluator_relationship": "third_party",
            "additional_details": {
                "result_id": result.pk,
                "result_url": citing.address(result),
                "standing": now.standing,
                "status": str(now),
                "submitter": str(result.organisation or settings.CONSORTIUM_NAME),
                "suite_version": suite.slug,
                "suite_digest": suite.digest,
                "protocol_digest": suite.protocol.digest,
                "demonstration": json.dumps(suite.is_demonstration),
                **_remarks(result, seen),
            },
        },
        "eval_library": {"name": "lm-consortium", "version": ", ".join(releases) or "unknown"},
        "model_info": {
            "name": model.hub_id,
            "id": model.hub_id,
            "developer": model.hub_id.rpartition("/")[0] or "unknown",
            "inference_engine": {"name": "transformers"},
            "additional_details": {
                "deployment_type": "self_deployed",
                "model_availability": "open_weights",
                "revision": model.revision,
                "parameters": str(model.parameters),
                "licence": model.licence,
            },
        },
        "evaluation_results": [
            _ratio(result, entry),
            *(score for task in tasks for score in _scores(result, task)),
        ],
    }


def _remarks(result: Result, seen: Exposure | None) -> dict[str, str]:
    remarks = {
        "peak_ratio": result.peak_ratio,
        "exposure": seen,
        "expanded_from": result.model.expanded_from,
    }
    return {name: str(value) for name, value in remarks.items() if value}


def _ratio(result: Result, entry: Entry | None) -> Json:
    suite = result.suite
    score: Json = {"score": result.ratio}
    if entry and entry.low is not None:
        interval = {"lower": entry.low, "upper": entry.high, "confidence_level": 0.95}
        score["uncertainty"] = {
            "confidence_interval": interval | {"method": "bootstrap"},
            "num_bootstrap_samples": bootstrap.REPLICATES,
        }
    return {
        "evaluation_result_id": f"{result.pk}:ratio",
        "evaluation_name": collection(suite),
        "source_data": {
            "dataset_name": suite.title,
            "source_type": "url",
            "url": [f"{settings.SITE_URL}/suites/{suite.slug}/"],
        },
        "metric_config": {
            "evaluation_description": (
                f"The geometric mean, over the tasks, of the score after fine-tuning over that of "
                f"{suite.reference_id}. Ratios of different suite versions cannot be compared."
            ),
            "metric_id": f"{NAMESPACE}.ratio.{collection(suite)}",
            "metric_name": "Ratio",
            "metric_unit": "ratio",
            "metric_parameters": {"reference": suite.reference_id, "floor": suite.floor},
            "lower_is_better": False,
            "score_type": "continuous",
            "min_score": 0,
            "max_score": "Infinity",
        },
        "score_details": score,
    }


def _scores(result: Result, task: Task) -> list[Json]:
    metric, size = task.spec.definition.scoring.score_name, task.spec.sizes.test
    passes = {
        "train_before_test": ("after fine-tuning", result.scores),
        "direct": ("zero-shot", result.direct_scores),
    }
    return [
        {
            "evaluation_result_id": f"{result.pk}:{task.name}:{name}",
            "evaluation_name": task.name,
            "source_data": _source(task),
            "metric_config": {
                "evaluation_description": f"{task.spec.definition.title}, {how}.",
                "metric_id": f"{NAMESPACE}.{name}.{metric}",
                "metric_name": f"{metric}, {how}",
                "metric_unit": "proportion",
                "lower_is_better": False,
                "score_type": "continuous",
                "min_score": 0,
                "max_score": 1,
            },
            "score_details": {"score": scores[task.name], "uncertainty": {"num_samples": size}},
        }
        for name, (how, scores) in passes.items()
    ]


def _source(task: Task) -> Json:
    frozen, page = task.spec, f"{settings.SITE_URL}/tasks/{task.digest}/"
    named = {"dataset_name": task.name, "additional_details": {"task_url": page}}
    if frozen.source.kind != "hub" or frozen.definition.hub is None:
        return named | {"source_type": "url", "url": [page]}
    on_hub = {"hf_repo": frozen.definition.hub.dataset, "samples_number": frozen.sizes.test}
    return named | {"source_type": "hf_dataset", **on_hub}
