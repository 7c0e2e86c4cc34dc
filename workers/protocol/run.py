"""The procedure that every model goes through.

1. Test the untrained model: the direct outputs.
2. Train an adapter, and score the model on the validation split before training and at each
   checkpoint.
3. Test the checkpoint that did best on validation.

The test split arrives without its answers, so nothing here can know, or choose by, a test score.
"""

import logging
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from consortium.spec.errors import Refusal
from consortium.spec.grading import Output, grade
from consortium.spec.job import Job
from consortium.spec.records import digest_of
from consortium.spec.report import Checkpoint, Progress, Report
from workers.protocol import machine
from workers.protocol.adapter import Adapter
from workers.protocol.checkpoint import resume
from workers.protocol.loading import load
from workers.protocol.packed.proof import choose_engine
from workers.protocol.progress import Meter
from workers.protocol.splits import Splits
from workers.protocol.training import Training, checkpoint_steps, plan_steps
from workers.workspace import Workspace, write_atomically

log = logging.getLogger(__name__)


def run_job(workspace: Workspace, model: Path, notify: Callable[[Progress], None]) -> Report:
    machine.make_repeatable()
    return Run(workspace, model, notify).carry_out()


class Run:
    def __init__(
        self, workspace: Workspace, folder: Path, notify: Callable[[Progress], None]
    ) -> None:
        self.workspace = workspace
        self.job = job = Job.model_validate_json(workspace.job.read_bytes())
        self.environment = machine.describe(job.protocol.precision)
        self.standing = resume(workspace.checkpoint, job.digest() + self.environment.digest())
        self.meter = Meter(notify, self.standing.seconds)
        with self.meter.phase("loading"):
            model, encoder = load(folder, job.protocol.precision)
            self.splits = splits = Splits(workspace, job, encoder)
            self.engine, path = choose_engine(model, encoder, splits.longest(), splits.test.written)
        log.info("Path: %s", path)
        self.paths = {"generation" if splits.test.written else "scoring": path}
        if job.mode == "train":
            self.paths["training"] = path

        schedule, size = job.protocol.schedules[job.schedule], job.protocol.batch_size
        self.steps = plan_steps(len(splits.examples), size, schedule.epochs, job.seed)
        self.checkpoints = [0, *checkpoint_steps(len(self.steps), schedule)]
        self._set_meter()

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
        job, standing, steps = self.job, self.standing, len(self.steps)
        training = Training(self.engine, adapter.parameters, job.protocol, steps, job.seed)
        if standing.latest_adapter and standing.training:
            adapter.load(standing.latest_adapter)
            training.restore(standing.training)

        for stop in self.checkpoints[len(standing.curve) :]:
            losses = []
            with self.meter.phase("training"):
                for done in range(standing.step, stop):
                    examples = [self.splits.examples[index] for index in self.steps[done]]
                    losses.append(training.step(done, examples))
                    self.meter.advance(Meter.EXAMPLE * len(examples))
            score, loss = self._validate(), fmean(losses) if losses else None
            log.info("Step %d of %d: %.4f on validation.", stop, steps, score)

            standing.curve.append(Checkpoint(step=stop, validation_score=score, loss=loss))
            standing.latest_adapter, standing.training = adapter.to_bytes(), training.state()
            if standing.chosen_step == stop > 0:
                standing.chosen_adapter = standing.latest_adapter
            standing.save(self.workspace.checkpoint)

        self.paths["memory"] = f"at most {training.budget} tokens at a time in training"
        if self.engine.model.is_activation_checkpointing:
            self.paths["memory"] += ", with gradient checkpointing"
        return standing.chosen_adapter

    def _validate(self) -> float:
        with self.meter.phase("validation"):
            outputs = self.splits.validation.sit(self.engine, self.meter.advance)
        return grade(self.job.scoring, self.splits.validation_items, outputs).score

    def _test(self, phase: str) -> tuple[Output, ...]:
        with self.meter.phase(phase):
            return self.splits.test.sit(self.engine, self.meter.advance)

    def _stored_adapter(self) -> bytes | None:
        if self.job.adapter is None:
            return None
        content = self.workspace.adapter.read_bytes()
        if digest_of(content) != self.job.adapter:
            raise Refusal(f"Adapter {self.job.adapter} has been altered.")
        return content

    def _set_meter(self) -> None:
        standing, splits = self.standing, self.splits

        def work(tests: int, validations: int, steps: int) -> int:
            tested = tests * len(splits.test.groups) + validations * len(splits.validation.groups)
            return tested + Meter.EXAMPLE * sum(map(len, self.steps[:steps]))

        self.meter.done = work(bool(standing.direct), len(standing.curve), standing.step)
        tests = 1 if self.job.mode == "direct" else 2
        self.meter.total = work(tests, len(self.checkpoints), len(self.steps))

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
            chosen_step=self.standing.chosen_step,
            adapter=adapter_digest,
            target_modules=adapter.targets if adapter else (),
            truncated=self.splits.truncated(),
            seconds=self.standing.seconds,
            peak_memory_bytes=machine.peak_memory_bytes(),
            environment=self.environment.model_copy(update={"paths": self.paths}),
        )
