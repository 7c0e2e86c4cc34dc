"""What a report must satisfy before it is kept. A worker is trusted no further than this."""

import json
import math
from itertools import pairwise

import numpy as np
from pydantic import ValidationError

from consortium.runs import evidence
from consortium.runs.models import Run
from consortium.spec import grading
from consortium.spec.errors import Refusal
from consortium.spec.records import digest_of, explain
from consortium.spec.report import Report, Unspelled
from consortium.suites.sealing import SERVER

MEBIBYTE = 2**20
LARGEST_REPORT = 128 * MEBIBYTE
LARGEST_ADAPTER = 512 * MEBIBYTE
LARGEST_DESCRIPTION = MEBIBYTE // 4
LONGEST_TOKEN = 512
LARGEST_TOKEN_ID = 2**31
MOST_SECONDS = 10**9


def check(run: Run, content: bytes, adapter: bytes | None) -> Report:
    try:
        report = Report.model_validate_json(content)
    except ValidationError as error:
        raise Refusal(f"The report is malformed: {explain(error)}.") from None
    _check_description(report)
    _check_outputs(run, report)
    if run.mode == Run.Mode.TRAIN:
        _check_choice(report)
        _check_adapter(report, adapter)
    elif adapter is not None:
        raise Refusal("Only a run that trains has an adapter to upload.")
    elif report.adapter not in (None, run.original and run.original.adapter):
        raise Refusal("The report names an adapter that the job did not give.")
    return report


def _check_description(report: Report) -> None:
    by_item = {"direct": (), "trained": None, "rounding": None}
    description = report.model_copy(update=by_item).to_bytes()
    if len(description) > LARGEST_DESCRIPTION:
        raise Refusal(f"Outputs aside, a report holds at most {LARGEST_DESCRIPTION:,} bytes.")
    if b"\\u0000" in description:
        raise Refusal("Outputs aside, a report cannot hold a NUL character.")
    if any(seconds > MOST_SECONDS for seconds in report.seconds.values()):
        raise Refusal("The report's timings are impossible.")


def _check_outputs(run: Run, report: Report) -> None:
    if (report.trained is None) != (run.mode == Run.Mode.DIRECT):
        raise Refusal("A report has trained outputs unless, and only unless, its run is direct.")
    items, most = evidence.tested_items(run, SERVER), run.protocol.spec.max_new_tokens
    for outputs in (report.direct, *([] if report.trained is None else [report.trained])):
        grading.grade(run.task.spec.definition.scoring, items, outputs)
        for output in outputs:
            tokens = output.tokens or ()
            if len(output.text or "") > most * LONGEST_TOKEN or len(tokens) > most:
                raise Refusal("An output is longer than the protocol lets a model write.")
            if max(tokens, default=0) > LARGEST_TOKEN_ID:
                raise Refusal("An output names a token that no vocabulary has.")
    passes = zip(report.direct, report.trained or report.direct, strict=True)
    if any(before.spelling != after.spelling for before, after in passes):
        raise Refusal("Training changes no token, so both passes must spell the same items.")
    lost = [output.unspelled for output in report.direct]
    if (report.unspelled or {}).get("test", Unspelled.of(())) != Unspelled.of(lost):
        raise Refusal("The report's count of unspelled items is not that of its outputs.")
    if report.rounding and not run.original:
        raise Refusal("Only a repeat measures rounding.")
    for found in (report.rounding or {}).values():
        if found.shortfalls is not None and len(found.shortfalls) != len(items):
            raise Refusal("A repeat gives a shortfall for every item, or for none.")


def _check_choice(report: Report) -> None:
    steps = [checkpoint.step for checkpoint in report.curve]
    if steps[:1] != [0] or any(later <= earlier for earlier, later in pairwise(steps)):
        raise Refusal("The training curve must start at step 0 and rise from there.")
    best = max(report.curve, key=lambda checkpoint: checkpoint.validation_score)
    if report.chosen_step != best.step:
        raise Refusal(f"The protocol chooses step {best.step}, not {report.chosen_step}.")
    if report.chosen_step == 0 and report.trained != report.direct:
        raise Refusal("The untrained model was chosen, so both passes must give the same outputs.")


def _check_adapter(report: Report, adapter: bytes | None) -> None:
    if (adapter is None) != (report.chosen_step == 0):
        raise Refusal("A report comes with an adapter unless the untrained model was chosen.")
    if report.adapter != (None if adapter is None else digest_of(adapter)):
        raise Refusal("The adapter is not the one that the report names.")
    if adapter is not None and not np.isfinite(_weights(adapter)).all():
        raise Refusal("The adapter holds a number that is not finite.")


def _weights(adapter: bytes) -> np.typing.NDArray[np.float32]:
    """Every number of a safetensors file: a length, a JSON header, then tensors back to back."""
    length = int.from_bytes(adapter[:8], "little")
    try:
        header = json.loads(adapter[8 : 8 + min(length, 4 * MEBIBYTE)])
        tensors = [tensor for name, tensor in header.items() if name != "__metadata__"]
        weights = np.frombuffer(adapter, "<f4", offset=8 + length)
        declared = sum(math.prod(map(int, tensor["shape"][:8])) for tensor in tensors)
        if {tensor["dtype"] for tensor in tensors} == {"F32"} and declared == weights.size:
            return weights
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        pass
    raise Refusal("The adapter is not a safetensors file of float32 tensors.")
