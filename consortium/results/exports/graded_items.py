"""A result item by item, as JSON Lines: what was asked, what the model gave, and its grade."""

import json
from collections.abc import Iterator
from typing import Any

from consortium.results.models import Result
from consortium.runs import evidence
from consortium.runs.models import Grading
from consortium.spec.grading import Grades
from consortium.suites import sealing

OF_ITEM = ("prompt", "choices", "ending", "label", "answers")
OF_OUTPUT = ("loglikelihoods", "text")


def lines(result: Result) -> Iterator[bytes]:
    """Every line has the same keys. A sealed task's lines say right or wrong, and no more."""
    gradings = list(result.base_gradings().order_by("run__task__name", "run__seed"))
    has_texts = any(not each.run.task.spec.definition.scoring.right_or_wrong for each in gradings)
    answer = ("correct", *OF_OUTPUT, *(("bits", "bytes") if has_texts else ()))
    blank = dict.fromkeys([*OF_ITEM, *answer, *(f"direct_{key}" for key in answer)])
    for grading in gradings:
        for position, row in enumerate(_rows(grading)):
            place = {"task": grading.run.task.name, "seed": grading.run.seed, "position": position}
            yield json.dumps(place | blank | row).encode() + b"\n"


def _rows(grading: Grading) -> Iterator[dict[str, Any]]:
    run = grading.run
    trained, direct = (Grades.decode(m).each() for m in (grading.marks, grading.direct_marks))
    rows: list[tuple[dict[str, Any], ...]] = [
        ({}, *both) for both in zip(trained, direct, strict=True)
    ]
    if sealing.may_read(None, run.task):
        report = evidence.report_of(run)
        shown = (evidence.tested_items(run), report.trained or report.direct, report.direct)
        for row, *records in zip(rows, *shown, strict=True):
            for part, record in zip(row, records, strict=True):
                part.update(record.model_dump(include={*OF_ITEM, *OF_OUTPUT}))
    elif not run.task.spec.definition.scoring.right_or_wrong:
        # A text's size would pick it out of any collection that holds it.
        rows = [({}, {}, {})] * len(rows)
    for item, after, before in rows:
        yield item | after | {f"direct_{key}": value for key, value in before.items()}
