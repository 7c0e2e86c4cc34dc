"""What lm-evaluation-harness leaves in its output folder, as tables.

Its results make a table of scores, and the samples that it logs a table of answers.
"""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from consortium.taskdata.readers.data_files import JSON_SUFFIXES, format_of, open_rows
from consortium.taskdata.readers.sheets import FileError, Row, Sheet, decode, open_file, read_file

# Of a task's metrics and filters, the first of these that it has is read.
METRICS = ("acc_norm", "acc", "exact_match", "em", "f1", "mcc")
FILTERS = ("flexible-extract", "none")

_SAMPLES = re.compile(r"samples_(.+?)(?:_\d{4}-\d\d-\d\dT[\d.-]+)?\.jsonl")
_PRETRAINED = re.compile(r"(?:^|,)(?:pretrained|model)=([^,]+)")

Cells = dict[str, dict[str, str]]


def scores(path: Path) -> Sheet:
    """A model's runs are joined. Where two have the same task, the later one counts."""
    cells: Cells = {}
    metrics: dict[str, str] = {}
    notes = []
    for file in _files(path, "results"):
        run = _run(file)
        model = _model(run, file)
        parts = {part for group in (run.get("group_subtasks") or {}).values() for part in group}
        for task, figures in run["results"].items():
            if task in parts:
                continue
            if not (key := _chosen(figures)):
                notes.append(f"{task} is left out, as it has none of {', '.join(METRICS)}.")
                continue
            if metrics.setdefault(task, key) != key:
                cause = f"{task} has {key} here, and {metrics[task]} for another model."
                raise FileError(str(file), cause)
            if task in cells.setdefault(model, {}):
                notes.append(f"{model} ran {task} more than once, and the latest counts.")
            error = figures.get(key.replace(",", "_stderr,") if "," in key else f"{key}_stderr")
            beside = f" ± {error}" if isinstance(error, float) else ""
            cells[model][task] = f"{figures[key]}{beside}"
    notes += [f"{task} is read as {key.removesuffix(',none')}." for task, key in metrics.items()]
    return _sheet(path, cells, notes)


def answers(path: Path) -> Sheet:
    """An item is named by its task and its number there, as in `piqa/17`."""
    cells: Cells = {}
    for file in _files(path, "samples"):
        beside = _named("results", file.parent.iterdir())
        run = _run(beside[-1]) if beside else {"results": {}}
        named, tasks = _SAMPLES.match(file.name), list(run["results"])
        task = named[1] if named else tasks[0] if len(tasks) == 1 else "item"
        grades = {f"{task}/{item}": grade for item, grade in _grades(file).items()}
        cells.setdefault(_model(run, file), {}).update(grades)
    return _sheet(path, cells, [])


def _files(path: Path, kind: str) -> list[Path]:
    """Oldest first, since the harness puts the time in their names."""
    if not (files := _named(kind, path.rglob("*")) if path.is_dir() else [path]):
        flag = " --log_samples" if kind == "samples" else ""
        raise FileError(str(path), f"it holds no {kind} from lm_eval{flag} --output_path.")
    return files


def _named(kind: str, paths: Iterable[Path]) -> list[Path]:
    found = (p for p in paths if p.name.startswith(kind) and format_of(p.name) in JSON_SUFFIXES)
    return sorted(found, key=lambda path: (path.name, path))


def _run(file: Path) -> dict[str, Any]:
    try:
        run = json.loads(decode(read_file(file), str(file)))
    except (ValueError, RecursionError):
        run = None
    results = run.get("results") if isinstance(run, dict) else None
    if not (isinstance(results, dict) and all(isinstance(v, dict) for v in results.values())):
        cause = (
            "this is not a file of results from lm-evaluation-harness. Give its results_….json, "
            "its output folder, or a table with a row for each model and a column for each task."
        )
        raise FileError(str(file), cause)
    return run


def _model(run: Mapping[str, Any], file: Path) -> str:
    config = run.get("config")
    arguments = config.get("model_args") if isinstance(config, dict) else None
    if isinstance(arguments, dict):
        arguments = ",".join(f"{name}={value}" for name, value in arguments.items())
    given = _PRETRAINED.search(str(arguments or ""))
    # The harness names a model's folder after it, with two underscores for the slash.
    folder = file.resolve().parent.name.replace("__", "/")
    name = str(run.get("model_name") or (given[1] if given else folder))
    revision = re.search(r"(?:^|,)revision=(?!main(?:,|$))([^,]+)", str(arguments or ""))
    return f"{name}@{revision[1]}" if revision else name


def _chosen(figures: Mapping[str, Any]) -> str | None:
    """Their keys are `metric,filter`, or in older releases the metric alone."""
    keys = [key for key in figures if key.partition(",")[0] in METRICS]
    return min(keys, key=lambda key: _preference(*key.partition(",")[::2]), default=None)


def _preference(metric: str, answer_filter: str) -> tuple[int, int]:
    return METRICS.index(metric), (*FILTERS, answer_filter).index(answer_filter)


def _grades(file: Path) -> dict[str, str]:
    """The harness logs an item once for each filter."""
    found: dict[str, tuple[tuple[int, int], str]] = {}
    with open_file(file) as content, open_rows(content, str(file), ["doc_id"]) as rows:
        for row in rows:
            metric = next((name for name in METRICS if name in row.values), None)
            if not (metric and row.has("doc_id")):
                raise row.error(
                    "this is no sample from lm_eval --log_samples: it needs `doc_id`, and one of "
                    f"{', '.join(METRICS)}."
                )
            grade = _preference(metric, str(row.values.get("filter"))), row.text(metric)
            found[row.text("doc_id")] = min(grade, found.get(row.text("doc_id"), grade))
    return {item: grade for item, (_, grade) in found.items()}


def _sheet(path: Path, cells: Cells, notes: list[str]) -> Sheet:
    columns = list(dict.fromkeys(column for row in cells.values() for column in row))
    rows = tuple(
        Row(line, (model, *(row.get(column, "") for column in columns)))
        for line, (model, row) in enumerate(cells.items(), 2)
    )
    return Sheet(str(path), ("model", *columns), 1, rows, tuple(dict.fromkeys(notes)))
