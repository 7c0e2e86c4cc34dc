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
from consortium.spec.grading import GRADER_VERSION, Output, grade
from consortium.spec.job import Job
from consortium.spec.records import digest_of
from consortium.spec.release import CHECKS_SPELLING
from consortium.spec.report import MOVED, Checkpoint, Pass, Progress, Report, Rounding, job_digest
from workers.protocol import group, machine, probes
from workers.protocol.checkpoint import resume
from workers.protocol.fast.proof import choose_engine
from workers.protocol.plain import Plain
from workers.protocol.progress import Meter
from workers.protocol.ranks import shards
from workers.protocol.repeating import measure_rounding
from workers.protocol.splits import Splits
from workers.protocol.training import Training, checkpoint_steps, plan_steps
from workers.protocol.warm import WarmModel
from workers.protocol.weights.adapter import Adapter
from workers.workspace import Workspace, write_atomically

log = logging.getLogger(__name__)


def run_job(
    workspace: Workspace,
    model: Path,
    notify: Callable[[Progress], None],
    warm: WarmModel | None = None,
) -> Report:
    """Jobs that are given the same `warm` share one load of their model, and nothing else."""
    machine.make_repeatable()
    return Run(workspace, model, notify, warm).execute()


class Run:
    def __init__(
        self,
        workspace: Workspace,
        folder: Path,
        notify: Callable[[Progress], None],
        warm: WarmModel | None = None,
    ) -> None:
        self.workspace, warm = workspace, warm or WarmModel()
        self.undo = warm.undo
        self.job = job = Job.model_validate_json(workspace.job.read_bytes())
        self.earlier = job.repeat is not None and job.repeat.procedure < CHECKS_SPELLING
        self.environment = machine.describe(job.protocol.precision)
        self.state = resume(workspace.checkpoint, job.digest(), self.environment)
        self.meter = Meter(notify, self.state.seconds)
        with self.meter.phase("loading"):
            model, encoder = warm.take(folder, job.protocol.precision)
            encoder = encoder.as_earlier() if self.earlier else encoder
            machine.forget_peak_memory()
            self.splits = splits = Splits(workspace, job, encoder)
            group.require_agreement(self.state.digest(), after_reading=True)
            self.engine, path = choose_engine(
                model, encoder, splits.longest(), splits.test.written, self.undo, warm.proofs
            )
            group.require_agreement(path)
            # Weights could be made to behave on any ids that are known beforehand.
            probes.require_causal(self.engine, encoder, splits.test.longest_scored())
        log.info("Path: %s", path)
        self.paths = {"generation" if splits.test.written else "scoring": path}
        if job.mode == "train":
            self.paths["training"] = path
        if self.state.moved:
            self.paths[MOVED] = self.state.moved
        if splitting := warm.splitting:
            log.info("Split over %d ranks, %s.", group.size(), splitting.proof)
            self.paths["splitting"] = splitting.proof
            self.environment = self.environment.model_copy(update={"layout": splitting.plan.layout})

        schedule, size = job.protocol.schedules[job.schedule], job.protocol.batch_size
        self.steps = plan_steps(len(splits.train), size, schedule.epochs, job.seed)
        self.checkpoints = [0, *checkpoint_steps(len(self.steps), schedule)]
        self.rounding: dict[Pass, Rounding] = {}
        self._set_meter()

    def execute(self) -> Report:
        job, state = self.job, self.state
        if not state.direct:
            state.direct = self._test("direct test")
            self._save()
        self._measure_rounding("direct", state.direct)
        if job.mode == "direct":
            return self._report()

        adapter = Adapter(self.engine.model, job.protocol.adapter, job.seed, earlier=self.earlier)
        self.undo.callback(adapter.remove)
        shards.adapt(self.engine.model, plain=isinstance(self.engine, Plain))
        chosen = self._train(adapter) if job.mode == "train" else self._stored(adapter)
        if chosen is None:
            adapter.remove()
            self._measure_rounding("trained", state.direct)
            return self._report(state.direct, adapter)
        adapter.load(chosen)
        if group.leads():
            write_atomically(self.workspace.adapter, chosen)
        trained = self._test("trained test")
        self._measure_rounding("trained", trained)
        return self._report(trained, adapter, digest_of(chosen))

    def _train(self, adapter: Adapter) -> bytes | None:
        """The adapter of the chosen checkpoint, or None where no training helped."""
        job, state, steps = self.job, self.state, len(self.steps)
        training = Training(self.engine, adapter.parameters, job.protocol, steps, job.seed)
        if state.step:
            adapter.load(state.latest_adapter)
            training.restore(state)

        for stop in self.checkpoints[len(state.curve) :]:
            if state.step < stop:
                self._take_steps(training, adapter, stop)
                self._save()
            score, loss = self._validate(), fmean(state.losses) if state.losses else None
            log.info("Step %d of %d: %.4f on validation.", stop, steps, score)

            state.curve.append(Checkpoint(step=stop, validation_score=score, loss=loss))
            state.losses = ()
            if state.chosen_step == stop > 0:
                state.chosen_adapter = state.latest_adapter
        self._save()

        self.paths["memory"] = f"at most {training.budget} tokens at a time in training"
        if self.engine.model.is_activation_checkpointing:
            self.paths["memory"] += ", with gradient checkpointing"
        return state.chosen_adapter or None

    def _take_steps(self, training: Training, adapter: Adapter, stop: int) -> None:
        def note(step: int) -> None:
            training.record(self.state)
            self.state.step, self.state.latest_adapter = step, adapter.to_bytes()
            self.meter.count_time()

        with self.meter.phase("training"):
            for done in range(self.state.step, stop):
                # Every rank has the whole state, so the first can save it without the others. But
                # they must all find a loss that is not finite together, at the next validation.
                if done > self.state.step and self._is_asked_to_save() and training.is_sound():
                    note(done)
                    self._write_checkpoint()
                items = [self.splits.train[index] for index in self.steps[done]]
                training.begin_step(done, list(chain.from_iterable(items)))
                self.meter.advance(Meter.EXAMPLE * len(items))
            note(stop)

    def _is_asked_to_save(self) -> bool:
        return group.leads() and self.workspace.save_request.exists()

    def _save(self) -> None:
        """Before each pass over items, since that cannot be cut in two."""
        group.require_agreement(self.state.digest())
        if group.leads():
            self._write_checkpoint()

    def _write_checkpoint(self) -> None:
        self.state.save(self.workspace.checkpoint)
        self.workspace.save_request.unlink(missing_ok=True)

    def _validate(self) -> float:
        with self.meter.phase("validation"):
            outputs = self.splits.validation.evaluate(self.engine, self.meter.advance)
        grader = 1 if self.earlier else GRADER_VERSION
        return grade(self.job.scoring, self.splits.validation_items, outputs, grader).score

    def _test(self, phase: str) -> tuple[Output, ...]:
        with self.meter.phase(phase):
            return self.splits.test.evaluate(self.engine, self.meter.advance)

    def _measure_rounding(self, name: Pass, outputs: tuple[Output, ...]) -> None:
        """Only a job that repeats another does this, and it changes no output."""
        if self.job.repeat:
            with self.meter.phase("rounding"):
                original = getattr(self.splits.original, name, None)
                split, scoring = self.splits.test, self.job.scoring
                if found := measure_rounding(self.engine, split, scoring, outputs, original):
                    self.rounding[name] = found

    def _stored(self, adapter: Adapter) -> bytes | None:
        self.engine.adapted(adapter.parameters)
        if self.job.adapter is None:
            return None
        content = self.workspace.adapter.read_bytes()
        if digest_of(content) != self.job.adapter:
            raise Refusal(f"Adapter {self.job.adapter} has been altered.")
        return content

    def _set_meter(self) -> None:
        state, splits = self.state, self.splits

        def work(tests: int, validations: int, steps: int) -> int:
            tested = tests * len(splits.test.groups) + validations * len(splits.validation.groups)
            return tested + Meter.EXAMPLE * sum(map(len, self.steps[:steps]))

        self.meter.done = work(bool(state.direct), len(state.curve), state.step)
        tests = 1 if self.job.mode == "direct" else 2
        self.meter.total = work(tests, len(self.checkpoints), len(self.steps))

    def _report(
        self,
        trained: tuple[Output, ...] | None = None,
        adapter: Adapter | None = None,
        adapter_digest: str | None = None,
    ) -> Report:
        self.meter.finish()
        paths = self.paths | self.engine.notes()
        report = Report(
            job=job_digest(self.job),
            direct=self.state.direct,
            trained=trained,
            curve=tuple(self.state.curve),
            chosen_step=self.state.chosen_step,
            adapter=adapter_digest,
            target_modules=adapter.targets if adapter else (),
            layers=adapter.layers if adapter else None,
            truncated=self.splits.truncated(),
            unspelled=self.splits.unspelled(),
            seconds=self.state.seconds,
            peak_memory_bytes=machine.peak_memory_bytes(),
            environment=self.environment.model_copy(update={"paths": paths}),
            rounding=self.rounding or None,
        )
        group.require_agreement(report.model_copy(update={"seconds": {}}).digest())
        return report
