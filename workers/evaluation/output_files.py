"""The files that `evaluate` leaves."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from consortium.spec import peak
from consortium.spec.bundle import archive
from consortium.spec.bundle.evidence import INDEX, Evidence, OwnRun
from consortium.spec.errors import Refusal
from consortium.spec.grading import GRADER_VERSION, Output, Scoring, grade
from consortium.spec.job import Job
from consortium.spec.release import PROCEDURE, release
from consortium.stats import ratios
from workers.evaluation.local_runs import Done
from workers.evaluation.suite_source import Suite
from workers.workspace import write_atomically

REPORT_FORMAT = 1
# Not all of `tasks/`, which may be the user's own folder of data.
RESULTS = (
    *("report.json", "items.jsonl", "adapter", "evidence.zip"),
    *("rate-[0-9]*", "tasks/*/seed-[0-9]*", "tasks/*/rate-[0-9]*"),
)


def write_task(out: Path, done: Done, more: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """`report.json`, which is also returned, `items.jsonl` and the adapter."""
    frozen, job, report = done.frozen, done.job, done.report
    outputs = report.trained or report.direct
    final = grade(job.scoring, frozen.test, outputs)
    direct = grade(job.scoring, frozen.test, report.direct)
    lines, grades, direct_grades = [], final.each(), direct.each()
    for index, output in enumerate(outputs):
        line = {"item": index, **grades[index], **_answer(output)}
        if report.trained:
            line["direct"] = direct_grades[index] | _answer(report.direct[index])
        lines.append(json.dumps(line) + "\n")
    summary = {
        "format": REPORT_FORMAT,
        "model": job.model.id,
        "revision": job.model.revision,
        "task": job.task_name,
        "mode": job.mode,
        "metric": job.scoring.metric,
        "score": final.score,
        "direct_score": direct.score,
        **_in_bits(job.scoring, final.score, direct.score),
        "metrics": final.metrics,
        "direct_metrics": direct.metrics,
        "train_items": len(frozen.train),
        "validation_items": len(frozen.validation),
        "test_items": len(frozen.test),
        "seed": job.seed,
        "task_digest": job.task_digest,
        "protocol_digest": job.protocol.digest(),
        "grader_version": GRADER_VERSION,
        **report.model_dump(mode="json", exclude={"direct", "trained", "rounding"}),
        **(more or {}),
    }
    write_atomically(out / "items.jsonl", "".join(lines).encode())
    _write_adapter(out / "adapter", done)
    _write_json(out / "report.json", summary)
    return summary


def _answer(output: Output) -> dict[str, Any]:
    lost = output.model_dump(include={"unspelled", "gaps"}, exclude_none=True)
    if output.text is None:
        return {"loglikelihoods": output.loglikelihoods} | lost
    return {"output": output.text} | lost


def _in_bits(scoring: Scoring, score: float, direct_score: float) -> dict[str, float]:
    if scoring.right_or_wrong:
        return {}
    return {"bits_per_byte": -math.log2(score), "direct_bits_per_byte": -math.log2(direct_score)}


def _write_adapter(folder: Path, done: Done) -> None:
    """The chosen adapter, as a folder that PEFT loads."""
    job, report = done.job, done.report
    if report.adapter is None:
        return
    reads_apart = report.environment.paths.get("training", "").startswith("encoder-decoder")
    settings = {
        "peft_type": "LORA",
        "task_type": "SEQ_2_SEQ_LM" if reads_apart else "CAUSAL_LM",
        "base_model_name_or_path": job.model.id,
        "r": job.protocol.adapter.rank,
        "lora_alpha": job.protocol.adapter.alpha,
        "lora_dropout": job.protocol.adapter.dropout,
        "target_modules": report.target_modules,
    }
    write_atomically(folder / "adapter_model.safetensors", done.workspace.adapter.read_bytes())
    _write_json(folder / "adapter_config.json", settings)


def write_peak(out: Path, base: Sequence[Done], others: Sequence[Done]) -> dict[str, Any]:
    """The files of one task's runs at the other rates, and what its report says of the peak."""
    if not others:
        return {}
    by_rate = defaultdict(list)
    for done in (*base, *others):
        by_rate[_rate(done)].append(done)
    for done in others:
        write_task(out / f"rate-{_rate(done)}" / f"seed-{done.job.seed}", done)
    validation = {
        rate: [peak.validation_score(done.report) or 0 for done in its]
        for rate, its in by_rate.items()
    }
    chosen = peak.choose_rate(validation, _rate(base[0]))
    scores = (grade(d.job.scoring, d.frozen.test, d.report.trained or ()) for d in by_rate[chosen])
    return {"peak_rate": chosen, "peak_score": ratios.task_score(each.score for each in scores)}


def _rate(done: Done) -> float:
    return done.job.protocol.optimiser.learning_rate


def write_suite(
    out: Path, suite: Suite, runs: Sequence[Done], at_peak: Sequence[Done] = ()
) -> dict[str, Any]:
    """`report.json`, which is also returned, and each run's files in a folder of its own."""
    tasks: dict[str, dict[str, Any]] = {}
    for name in dict.fromkeys(done.job.task_name for done in runs):
        own, others = ([d for d in some if d.job.task_name == name] for some in (runs, at_peak))
        seeds = [write_task(out / _own_run(done).folder, done) for done in own]
        both = {key: ratios.task_score(s[key] for s in seeds) for key in ("score", "direct_score")}
        tasks[name] = {
            **{key: seeds[0][key] for key in ("metric", "test_items", "task_digest", "unspelled")},
            **both,
            **_in_bits(own[0].job.scoring, **both),
            **write_peak(out / "tasks" / name, own, others),
            "paths": seeds[0]["environment"]["paths"],
        }
    job = runs[0].job
    summary = {
        "format": REPORT_FORMAT,
        "model": job.model.id,
        "revision": job.model.revision,
        "suite": suite.slug,
        "suite_digest": suite.digest,
        "mode": job.mode,
        "precision": job.protocol.precision,
        "protocol_digest": job.protocol.digest(),
        "release": release(),
        "procedure": PROCEDURE,
        "tasks": tasks,
    }
    scores = {name: task["score"] for name, task in tasks.items()}
    is_reference = not suite.digest and job.model.id == suite.reference
    if reference := suite.reference_scores or (is_reference and scores):
        summary |= {"reference": suite.reference, "reference_scores": reference}
        # A ratio without the sealed tasks must not be taken for the version's.
        over = "public_" if suite.sealed else ""
        summary |= {
            "floor": suite.floor,
            f"{over}ratio": ratios.ratio(scores, reference, suite.floor),
        }
        if at_peak:
            peaks = {name: task["peak_score"] for name, task in tasks.items()}
            summary[f"{over}peak_ratio"] = ratios.ratio(peaks, reference, suite.floor)
    if suite.sealed:
        summary["sealed_tasks"] = suite.sealed
    _write_json(out / "report.json", summary)
    return summary


def read_reference(out: Path, runs: Sequence[Job]) -> tuple[str, dict[str, float]]:
    """The model and the scores of an earlier `write_suite`, which must be of the same work."""
    try:
        summary = json.loads((out / "report.json").read_bytes())
        model, tasks = summary["model"], summary["tasks"]
        tested = {
            (t["task_digest"], summary["protocol_digest"], summary["mode"]) for t in tasks.values()
        }
        scores = {name: float(task["score"]) for name, task in tasks.items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise Refusal(f"{out} holds no report.json of `evaluate --suite`.") from error
    if tested != {(job.task_digest, job.protocol.digest(), job.mode) for job in runs}:
        raise Refusal(f"{out} was run on other items or settings. Give both the same options.")
    return model, scores


def write_evidence(path: Path, slug: str, digest: str, runs: Sequence[Done]) -> None:
    model = runs[0].job.model
    if model.files:  # It is a folder, and where that lies is nobody else's business.
        model = model.model_copy(update={"id": Path(model.id).resolve().name})
    index = Evidence(suite=slug, suite_digest=digest, model=model, runs=tuple(map(_own_run, runs)))

    def parts() -> Iterator[tuple[str, bytes]]:
        yield INDEX, index.to_bytes()
        for run, done in zip(index.runs, runs, strict=True):
            report, *adapter = run.files()
            yield report, done.report.to_bytes()
            yield from ((each, done.workspace.adapter.read_bytes()) for each in adapter)

    with path.open("wb") as file:
        archive.write(file, parts(), deflate=False)  # A site refuses what packs too well.


def _own_run(done: Done) -> OwnRun:
    job, report = done.job, done.report
    named = {"report": report.digest(), "adapter": report.adapter}
    return OwnRun(task=job.task_name, task_digest=job.task_digest, seed=job.seed, **named)


def _write_json(path: Path, value: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(value, indent=2).encode() + b"\n")
