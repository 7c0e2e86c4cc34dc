"""Writing a definition and plain rows. The harness renders, so no template is ever translated."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from consortium.harness import finding, rows
from consortium.harness.scoring import scoring_of
from consortium.spec.errors import Refusal
from consortium.spec.grading import Scoring
from consortium.spec.records import explain
from consortium.spec.task import NOT_STATED, Split, TaskDefinition
from consortium.taskdata import task_data
from consortium.taskdata.documents import write_document
from consortium.taskdata.pitfalls import in_definition
from consortium.taskdata.readers.data_files import DataRow, RowError
from consortium.taskdata.readers.sheets import FileError, as_file_error
from consortium.taskdata.rendering import render

# With more training rows than this, one epoch is suggested in place of five.
MANY_ROWS = 20_000
_SPLIT_FIELDS: dict[Split, str] = {
    "train": "training_split",
    "validation": "validation_split",
    "test": "test_split",
}


@dataclass(frozen=True)
class Imported:
    """`rows` are counted by file. The `notes` say what is not as in the harness."""

    rows: dict[str, int]
    notes: list[str]


def import_task(
    name_or_file: str,
    out: Path,
    data: Path | None = None,
    *,
    licence: str = NOT_STATED,
    authors: str = NOT_STATED,
    metric: str | None = None,
    resplit: bool = False,
) -> Imported:
    config, notes = finding.load_config(name_or_file), list[str]()
    splits = _splits(config, resplit, notes)
    local = finding.local_splits(data, set(splits.values()), notes) if data else None
    # The harness would look for the splits that we leave out, too.
    kept = {field: splits.get(ours) for ours, field in _SPLIT_FIELDS.items()}
    task = finding.zero_shot_task(config | kept, local)
    if config.get("doc_to_image") or config.get("doc_to_audio"):
        raise Refusal(f"{config['task']} shows pictures or sound, and our tasks are text.")
    if config.get("num_fewshot"):
        notes.append(f"It gives {config['num_fewshot']} examples in a prompt. Ours are zero-shot.")
    definition = _definition(task, scoring_of(task.config, metric, notes), licence, authors)

    docs = {"train": task.training_docs, "validation": task.validation_docs, "test": task.test_docs}
    lines = {split: list(_lines(task, definition, split, docs[split], notes)) for split in splits}
    if len(lines.get("train", ())) > MANY_ROWS:
        definition = definition.model_copy(update={"schedule": "one_epoch"})
    named = {f"{split}.jsonl": each for split, each in lines.items()}
    if resplit:
        named = {"rows.jsonl": [line for each in lines.values() for line in each]}
    files = {name: "".join(each) for name, each in named.items()}
    _write(out, files | {"task.yaml": write_document(definition)})
    notes += in_definition(definition)
    return Imported({name: len(each) for name, each in named.items()}, list(dict.fromkeys(notes)))


def _splits(config: finding.Config, resplit: bool, notes: list[str]) -> dict[Split, str]:
    """Each of ours, and the harness's name for it."""
    name, train, validation = map(config.get, ("task", "training_split", "validation_split"))
    if not (test := config.get("test_split") or validation):
        raise Refusal(f"{name} names no split to test on.")
    if test == train and not resplit:
        raise Refusal(
            f"{name} is tested on its training split, {train}, and every model here is trained. "
            "Give --resplit to have separate splits drawn from its rows."
        )
    splits: dict[Split, str] = {}
    if train and train != test:
        splits["train"] = train
    if validation and validation not in (train, test):
        splits["validation"] = validation
    if resplit:
        notes.append("Its splits will be drawn anew, so scores will not be the harness's.")
    elif not train:
        raise Refusal(
            f"{name} has no training split, and every model here is trained. Give --resplit to "
            "have one drawn from its rows."
        )
    return splits | {"test": test}


def _definition(task: Any, scoring: Scoring, licence: str, authors: str) -> TaskDefinition:
    config, kind = task.config, rows.kind_of(task)
    source = " ".join(filter(None, [config.dataset_path, config.dataset_name]))
    fields = {
        "name": re.sub(r"[^a-z0-9_-]", "_", config.task.lower()).strip("_-")[:60],
        "title": (config.task_alias or config.task)[:120],
        "description": f"{config.task} as lm-evaluation-harness {version('lm_eval')} asks it, "
        f"zero-shot, on the data set {source or 'that its code makes'}.",
        "authors": authors,
        "licence": licence,
        "kind": kind,
        "prompt": "{prompt}",
        "scoring": scoring,
        "schedule": "five_epochs",
    }
    try:
        return TaskDefinition.model_validate(fields | rows.READING[kind])
    except ValidationError as error:
        raise Refusal(f"{config.task} makes no definition: {explain(error)}.") from error


def _lines(
    task: Any, definition: TaskDefinition, split: Split, docs: Any, notes: list[str]
) -> Iterator[str]:
    """Every row is read back, and must ask what the harness asks. Only training rows may not."""
    faults, number = [], 0
    try:
        for number, doc in enumerate(docs(), 1):
            try:
                yield json.dumps(_checked(task, definition, doc)) + "\n"
            except (rows.Unusable, RowError) as fault:
                faults.append(f"row {number}: {getattr(fault, 'cause', fault)}")
    except Refusal:
        raise
    except Exception as error:  # A task's templates and functions may raise anything.
        cause = f"the harness fails at row {number or 1} ({type(error).__name__}: {error})."
        raise FileError(f"The {split} split", cause) from error
    if faults and (split != "train" or 2 * len(faults) > number):
        raise Refusal(f"{len(faults):,} {split} rows cannot be kept, first {faults[0]}")
    if faults:
        notes.append(f"Training rows that are left out: {len(faults):,}, first {faults[0]}")


def _checked(task: Any, definition: TaskDefinition, doc: rows.Row) -> rows.Row:
    row, requests = rows.rendered(task, doc)
    (item,) = render(definition, [DataRow("", "", row)])
    if requests:
        rows.require_same(item, requests)
    theirs = task.doc_to_choice(doc) if definition.scoring.metric == "acc_norm" else None
    start = item.prompt if item.ending else ""
    if theirs and list(theirs) != [start + choice for choice in item.choices or ()]:
        raise rows.Unusable("acc_norm would measure other lengths here. Give --metric acc.")
    return row


def _write(out: Path, files: dict[str, str]) -> None:
    """Nothing is overwritten, and no other data is left to be taken for the task's."""
    contents = {name: text.encode() for name, text in files.items()}
    with as_file_error(str(out), "it cannot be written ({error.strerror}).", OSError):
        out.mkdir(parents=True, exist_ok=True)
        for path in sorted(out.iterdir()):
            in_the_way = path.name in files or task_data.is_data(path.name)
            if in_the_way and path.read_bytes() != contents.get(path.name):
                raise Refusal(f"{out} holds another {path.name}. Give --out an empty folder.")
        for name, content in contents.items():
            (out / name).write_bytes(content)
