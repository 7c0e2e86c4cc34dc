"""What a report or a checkpoint must satisfy to be kept. A worker is trusted no further."""

import math
from io import SEEK_END
from itertools import pairwise
from typing import IO

from consortium.runs.execution import adapter_checks
from consortium.runs.models import Run
from consortium.runs.submissions import planning
from consortium.spec import checkpoint
from consortium.spec.bundle.archive import MIB, MOST_RECORD_BYTES, Archive
from consortium.spec.errors import Refusal
from consortium.spec.grading import Output
from consortium.spec.items import Item
from consortium.spec.release import PROCEDURE
from consortium.spec.report import NAMES_ITS_JOB, Report, Unspelled, job_digest
from consortium.spec.report_file import (
    LARGEST_DESCRIPTION,
    NUMBER_BYTES,
    ReportFile,
    largest_description,
)
from consortium.suites.sealing import SERVER
from consortium.suites.splits import StoredSplit

LARGEST_REPORT = 128 * MIB
LARGEST_CHECKPOINT = 1000 * MIB
# In adapters. AdamW keeps two numbers for each weight, and a count for each tensor.
CHECKPOINT_TENSORS = {checkpoint.LATEST: 1, checkpoint.CHOSEN: 1, checkpoint.OPTIMISER: 3}
LONGEST_TOKEN = 512
LARGEST_TOKEN_ID = 2**31
MOST_SECONDS = 10**9
# An output's names, brackets and counts.
OUTPUT_BYTES = 160
# A token's id and its text, on average. Prose takes about 11, and few items may take far more.
TOKEN_BYTES, SPARE_FOR_LONG_TOKENS = 32, 4 * MIB


def largest_upload(run: Run) -> int:
    """A report and an adapter together, as far as that is known without reading the items."""
    return LARGEST_REPORT + adapter_checks.LARGEST_HEADER + 4 * _most_weights(run)


def largest_checkpoint(run: Run) -> int:
    tensors = sum(CHECKPOINT_TENSORS.values()) * (largest_upload(run) - LARGEST_REPORT)
    return min(LARGEST_REPORT + MOST_RECORD_BYTES + tensors, LARGEST_CHECKPOINT)


def _most_weights(run: Run) -> int:
    return adapter_checks.most_weights(run.model.parameters, run.protocol.spec.adapter.rank)


class Checker:
    """Holds an upload to what a run's job implies. Neither it nor the items are kept in memory."""

    def __init__(self, run: Run) -> None:
        self.run, self.protocol = run, run.protocol.spec
        due = list(map(_loglikelihoods_due, StoredSplit(run.task, "test", SERVER)))
        self.due = due if run.subset is None else [due[index] for index in run.subset]
        self.items = len(self.due)

    def largest_report(self) -> int:
        if self.run.task.spec.definition.scoring.written:
            tokens = self.items * self.protocol.max_new_tokens
            answers = tokens * TOKEN_BYTES + SPARE_FOR_LONG_TOKENS
        else:
            answers = sum(self.due) * NUMBER_BYTES
        passes = 1 if self.run.mode == Run.Mode.DIRECT else 2
        implied = passes * (answers + self.items * OUTPUT_BYTES) + largest_description(self.items)
        return min(implied, LARGEST_REPORT)

    def require_size(self, size: int, name: str = "The report") -> None:
        if size > (largest := self.largest_report()):
            raise Refusal(
                f"{name} is over {largest:,} bytes, the most that the protocol can give on "
                f"{self.items:,} items of this task."
            )

    def check(self, content: IO[bytes], adapter: IO[bytes] | None) -> ReportFile:
        content.seek(0, SEEK_END)
        self.require_size(content.tell())
        run, file = self.run, ReportFile(content, self.items)
        report = file.description
        _check_description(report)
        self._check_job(report)
        if (file.trained is None) != (run.mode == Run.Mode.DIRECT):
            raise Refusal(
                "A report has trained outputs unless, and only unless, its run is direct."
            )
        if run.mode == Run.Mode.TRAIN:
            _check_choice(report)
        self._check_outputs(file)
        self._check_rounding(report)
        self._check_adapter(report, adapter)
        return file

    def check_checkpoint(self, content: IO[bytes]) -> checkpoint.Position:
        (position, parts), run = checkpoint.read(content), self.run
        if position.job != planning.job_for(run).digest():
            raise Refusal("The checkpoint is of another job.")
        if position.step > (steps := self._steps()) or len(position.losses) > position.step:
            raise Refusal(f"The checkpoint has taken more steps than the job's {steps:,}.")
        due = {checkpoint.POSITION, checkpoint.REPORT}
        due |= {checkpoint.LATEST, checkpoint.OPTIMISER} if position.step else set()
        due |= {checkpoint.CHOSEN} if self._check_so_far(parts, position).chosen_step else set()
        if parts.paths != due:
            raise Refusal(f"This checkpoint must hold {', '.join(sorted(due))}, and no more.")
        for path in sorted(due & CHECKPOINT_TENSORS.keys()):
            with parts.open(path) as tensors:
                name = "optimiser's state" if path == checkpoint.OPTIMISER else "adapter"
                most = CHECKPOINT_TENSORS[path] * _most_weights(run)
                adapter_checks.checked_digest(tensors, most, name)
        return position

    def _steps(self) -> int:
        if self.run.mode != Run.Mode.TRAIN:
            return 0
        task = self.run.task.spec
        epochs = self.protocol.schedules[task.definition.schedule].epochs
        return epochs * math.ceil(task.sizes.train / self.protocol.batch_size)

    def _check_so_far(self, parts: Archive, position: checkpoint.Position) -> Report:
        self.require_size(parts.size(checkpoint.REPORT), "The checkpoint's report")
        with parts.unpacked_copy(checkpoint.REPORT) as content:
            file = ReportFile(content, self.items, "The checkpoint's report")
            _check_description(report := file.description)
            self._check_outputs(file)
        if report.environment.followed != PROCEDURE:
            raise Refusal(f"The checkpoint is not of procedure {PROCEDURE}.")
        if file.trained is not None or any(each.step > position.step for each in report.curve):
            raise Refusal("The checkpoint reports on training that it has yet to do.")
        if report.curve:
            _check_choice(report)
        return report

    def _check_job(self, report: Report) -> None:
        if report.job is None:
            if report.environment.followed >= NAMES_ITS_JOB:
                raise Refusal("The report does not name its job.")
        elif report.job != job_digest(planning.job_for(self.run)):
            raise Refusal(
                "The report is of another job: its model, task, protocol or seed differs."
            )

    def _check_outputs(self, file: ReportFile) -> None:
        report, lost = file.description, []
        passes = [file.direct] if file.trained is None else [file.direct, file.trained]
        for outputs in passes:
            if len(outputs) != self.items:
                raise Refusal(f"There are {len(outputs)} outputs for {self.items} items.")
        untrained = self.run.mode == Run.Mode.TRAIN and report.chosen_step == 0
        for due, *both in zip(self.due, *passes, strict=True):
            for output in both:
                _check_output(output, due, self.protocol.max_new_tokens)
            before, after = both[0], both[-1]
            if before.spelling != after.spelling:
                raise Refusal(
                    "Training changes no token, so both passes must spell the same items."
                )
            if untrained and before != after:
                raise Refusal(
                    "The untrained model was chosen, so both passes must give the same outputs."
                )
            lost.append(before.unspelled)
        if (report.unspelled or {}).get("test", Unspelled.of(())) != Unspelled.of(lost):
            raise Refusal("The report's count of unspelled items is not that of its outputs.")

    def _check_rounding(self, report: Report) -> None:
        if report.rounding and not self.run.original:
            raise Refusal("Only a repeat measures rounding.")
        for found in (report.rounding or {}).values():
            if found.shortfalls is not None and len(found.shortfalls) != self.items:
                raise Refusal("A repeat gives a shortfall for every item, or for none.")

    def _check_adapter(self, report: Report, adapter: IO[bytes] | None) -> None:
        run = self.run
        if run.mode != Run.Mode.TRAIN:
            if adapter is not None:
                raise Refusal("Only a run that trains has an adapter to upload.")
            if report.adapter not in (None, run.original and run.original.adapter):
                raise Refusal("The report names an adapter that the job did not give.")
            return
        if (adapter is None) != (report.chosen_step == 0):
            raise Refusal("A report comes with an adapter unless the untrained model was chosen.")
        most = _most_weights(run)
        sent = None if adapter is None else adapter_checks.checked_digest(adapter, most)
        if report.adapter != sent:
            raise Refusal("The adapter is not the one that the report names.")


def _check_description(report: Report) -> None:
    description = report.model_copy(update={"rounding": None}).to_bytes()
    if len(description) > LARGEST_DESCRIPTION:
        raise Refusal(f"Outputs aside, a report holds at most {LARGEST_DESCRIPTION:,} bytes.")
    if b"\\u0000" in description:
        raise Refusal("Outputs aside, a report cannot hold a NUL character.")
    if report.workers is not None:
        raise Refusal("Only the server names a run's workers.")
    if any(seconds > MOST_SECONDS for seconds in report.seconds.values()):
        raise Refusal("The report's timings are impossible.")


def _check_choice(report: Report) -> None:
    steps = [checkpoint.step for checkpoint in report.curve]
    if steps[:1] != [0] or any(later <= earlier for earlier, later in pairwise(steps)):
        raise Refusal("The training curve must start at step 0 and rise from there.")
    best = max(report.curve, key=lambda checkpoint: checkpoint.validation_score)
    if report.chosen_step != best.step:
        raise Refusal(f"The protocol chooses step {best.step}, not {report.chosen_step}.")


def _check_output(output: Output, due: int, most_tokens: int) -> None:
    tokens = output.tokens or ()
    if len(output.text or "") > most_tokens * LONGEST_TOKEN or len(tokens) > most_tokens:
        raise Refusal("An output is longer than the protocol lets a model write.")
    if max(tokens, default=0) > LARGEST_TOKEN_ID:
        raise Refusal("An output names a token that no vocabulary has.")
    if not due and output.text is None:
        raise Refusal("A generation item needs text as its output.")
    if len(output.loglikelihoods or ()) != due:
        raise Refusal(
            f"An item with {due} choices needs as many log-likelihoods."
            if due > 1
            else "A text needs one log-likelihood as its output, and a generation item none."
        )


def _loglikelihoods_due(item: Item) -> int:
    """It is 0 where the model writes."""
    return 1 if item.whole else len(item.choices or ())
