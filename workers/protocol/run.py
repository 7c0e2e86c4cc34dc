"""The procedure that every model goes through.

1. Test the untrained model: the direct outputs.
2. Train an adapter, and score the model on the validation split before training and at each
   checkpoint.
3. Test the checkpoint that did best on validation.

The test split arrives without its answers, so nothing here can know, or choose by, a test score.
"""

import logging
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from statistics import fmean

from consortium.spec.errors import Refusal
from consortium.spec.grading import Output, grade
from consortium.spec.items import Item, Question, Row, read_snapshot
from consortium.spec.job import Job
from consortium.spec.records import digest_of
from consortium.spec.report import Checkpoint, Progress, Report
from workers.protocol import machine
from workers.protocol.adapter import Adapter
from workers.protocol.checkpoint import resume
from workers.protocol.encoding import Ending
from workers.protocol.engine import Group
from workers.protocol.loading import load
from workers.protocol.packed.proof import choose_engine
from workers.protocol.progress import Meter
from workers.protocol.testing import Paper
from workers.protocol.training import Training, checkpoint_steps, plan_steps
from workers.workspace import Workspace, write_atomically

log = logging.getLogger(__name__)


def run_job(workspace: Workspace, model: Path, notify: Callable[[Progress], None]) -> Report:
    machine.make_repeatable()
    return Run(workspace, model, notify).carry_out()


class Run:
    def __init__(
        self, workspace: Workspace, model: Path, notify: Callable[[Progress], None]
    ) -> None:
        self.workspace = workspace
        self.job = job = Job.model_validate_json(workspace.job.read_bytes())
        self.environment = machine.describe(job.protocol.precision)
        self.standing = resume(workspace.checkpoint, job.digest() + self.environment.digest())
        self.meter = Meter(notify, self.standing.seconds)
        with self.meter.phase("loading"):
            self._prepare(model)

    def carry_out(self) -> Report:
        job, standing = self.job, self.standing
        if not standing.direct:
            standing.direct = self._test("direct test")
            standing.save(self.workspace.checkpoint)
        if job.mode == "direct":
            return self._report()

        adapter = Adapter(self.engine.model, job.protocol.adapter, job.seed)
        chosen = self._train(adapter) if job.mode == "train" else self._stored_adapter()
        if chosen is None:
            return self._report(standing.direct, adapter)
        adapter.load(chosen)
        write_atomically(self.workspace.adapter, chosen)
        return self._report(self._test("trained test"), adapter, digest_of(chosen))

    def _train(self, adapter: Adapter) -> bytes | None:
        """The adapter of the chosen checkpoint, or None where no training helped."""
        job, standing = self.job, self.standing
        training = Training(
            self.engine, adapter.parameters, job.protocol, len(self.steps), job.seed
        )
        if standing.latest_adapter and standing.training:
            adapter.load(standing.latest_adapter)
            training.restore(standing.training)

        for stop in self.checkpoints[len(standing.curve) :]:
            losses = []
            with self.meter.phase("training"):
                for done in range(standing.curve[-1].step if standing.curve else 0, stop):
                    examples = [self.examples[index] for index in self.steps[done]]
                    losses.append(training.step(done, examples))
                    self.meter.advance(Meter.EXAMPLE * len(examples))
            loss = fmean(losses) if losses else None
            point = Checkpoint(step=stop, validation_score=self._validate(), loss=loss)
            log.info(
                "Step %d of %d: %.4f on validation.", stop, len(self.steps), point.validation_score
            )

            standing.curve.append(point)
            standing.latest_adapter, standing.training = adapter.to_bytes(), training.state()
            if standing.chosen is point and stop > 0:
                standing.chosen_adapter = standing.latest_adapter
            standing.save(self.workspace.checkpoint)

        self.paths["memory"] = f"at most {training.budget} tokens at a time in training"
        if self.engine.model.is_activation_checkpointing:
            self.paths["memory"] += ", with gradient checkpointing"
        return standing.chosen_adapter

    def _validate(self) -> float:
        with self.meter.phase("validation"):
            outputs = self.validation.sit(self.engine, self.meter.advance)
        return grade(self.job.scoring, self.validation_items, outputs).score

    def _test(self, phase: str) -> tuple[Output, ...]:
        with self.meter.phase(phase):
            return self.test.sit(self.engine, self.meter.advance)

    def _stored_adapter(self) -> bytes | None:
        if self.job.adapter is None:
            return None
        content = self.workspace.adapter.read_bytes()
        if digest_of(content) != self.job.adapter:
            raise Refusal(f"Adapter {self.job.adapter} has been altered.")
        return content

    def _prepare(self, folder: Path) -> None:
        job, protocol = self.job, self.job.protocol
        trains = job.mode == "train"
        questions = self._read("test", job.data.questions, Question)
        train = self._read("train", job.data.train, Item) if trains else []
        self.validation_items = (
            self._read("validation", job.data.validation, Item) if trains else []
        )

        model, encoder = load(folder, protocol.precision)
        ending = Ending(encoder, job.scoring.stop, protocol.max_new_tokens)
        self.test = Paper(questions, encoder, ending)
        self.validation = Paper(
            [item.question() for item in self.validation_items], encoder, ending
        )
        self.examples = [encoder.example(item, protocol.max_example_tokens) for item in train]

        splits: dict[str, list[Group]] = {"test": self.test.groups}
        if trains:
            splits["validation"] = self.validation.groups
            splits["train"] = [[example] for example in self.examples]
        self.truncated = {
            name: sum(any(passage.truncated for passage in group) for group in groups)
            for name, groups in splits.items()
        }

        longest = max(len(each.tokens) for split in splits.values() for each in chain(*split))
        room = ending.most if self.test.written else 0
        self.engine, path = choose_engine(model, encoder, longest + room, room > 0)
        log.info("Path: %s", path)
        self.paths = {"generation" if room else "scoring": path}
        if trains:
            self.paths["training"] = path
        self._plan()

    def _plan(self) -> None:
        """Fix the steps and checkpoints, and tell the meter how much of all the work is done."""
        job, standing = self.job, self.standing
        schedule = job.protocol.schedules[job.schedule]
        self.steps = plan_steps(
            len(self.examples), job.protocol.batch_size, schedule.epochs, job.seed
        )
        self.checkpoints = [0, *checkpoint_steps(len(self.steps), schedule)]

        def work(tests: int, validations: int, steps: int) -> int:
            tested = tests * len(self.test.groups) + validations * len(self.validation.groups)
            return tested + Meter.EXAMPLE * sum(map(len, self.steps[:steps]))

        reached = standing.curve[-1].step if standing.curve else 0
        self.meter.done = work(bool(standing.direct), len(standing.curve), reached)
        tests = 1 if job.mode == "direct" else 2
        self.meter.total = work(tests, len(self.checkpoints), len(self.steps))

    def _read(self, split: str, digest: str | None, kind: type[Row]) -> list[Row]:
        rows = digest and read_snapshot(self.workspace.snapshot(digest).read_bytes(), kind, digest)
        if not rows:
            raise Refusal(f"The job has no {split} items.")
        return rows

    def _report(
        self,
        trained: tuple[Output, ...] | None = None,
        adapter: Adapter | None = None,
        adapter_digest: str | None = None,
    ) -> Report:
        self.meter.finish()
        return Report(
            direct=self.standing.direct,
            trained=trained,
            curve=tuple(self.standing.curve),
            chosen_step=self.standing.chosen.step if self.standing.curve else 0,
            adapter=adapter_digest,
            target_modules=adapter.targets if adapter else (),
            truncated=self.truncated,
            seconds=self.standing.seconds,
            peak_memory_bytes=machine.peak_memory_bytes(),
            environment=self.environment.model_copy(update={"paths": self.paths}),
        )
