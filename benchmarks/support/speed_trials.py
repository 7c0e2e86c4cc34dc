"""One side of one comparison of the speed benchmark. Each runs in a fresh process."""

import json
import logging
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from consortium.spec.grading import Output, grade
from consortium.spec.job import PinnedModel
from consortium.spec.protocol import Protocol
from consortium.taskdata.freezing import Frozen
from workers.evaluation.local_runs import job_for
from workers.protocol.startup import load_protocol
from workers.workspace import Workspace


@dataclass(frozen=True)
class Trial:
    """`test` is the test split, `train` one epoch, and `run` the whole protocol."""

    work: Literal["test", "train", "run"]
    model: Path
    data: Frozen
    protocol: Protocol
    threads: int
    onednn: bool
    # Where the baseline is tuned: the harness's batch size. Trainer then pads nothing.
    tuned_batch: int | None = None


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int
    outputs: tuple[Output, ...]
    operations: float = 0


def ours(trial: Trial) -> Timing:
    load_protocol()
    from workers.protocol import machine
    from workers.protocol.run import Run
    from workers.protocol.training import Training
    from workers.protocol.weights.adapter import Adapter

    _configure(trial)
    machine.make_repeatable()
    with tempfile.TemporaryDirectory() as scratch:
        workspace = _lay_out(Path(scratch), trial)
        operations: list[float] = []
        if trial.work == "run":

            def whole_run() -> tuple[Output, ...]:
                run = Run(workspace, trial.model, lambda _: None)
                _count_operations(run.engine, operations)
                report = run.execute()
                if report.adapter is None:
                    # The baseline tests twice whatever is chosen.
                    run.splits.test.evaluate(run.engine)
                return report.direct

            return _timed(whole_run, operations)

        run = Run(workspace, trial.model, lambda _: None)
        _count_operations(run.engine, operations)
        if trial.work == "test":
            return _timed(lambda: run.splits.test.evaluate(run.engine), operations)
        adapter = Adapter(run.engine.model, trial.protocol.adapter, seed=0)
        steps = _steps(trial, epochs=1)
        training = Training(run.engine, adapter.parameters, trial.protocol, len(steps), seed=0)

        def train() -> tuple[Output, ...]:
            for done, step in enumerate(steps):
                training.step(done, [run.splits.examples[index] for index in step])
            return ()

        return _timed(train, operations)


def baseline(trial: Trial) -> Timing:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    # Neither side is timed on its imports.
    import lm_eval.models.huggingface  # noqa: F401
    from transformers import Trainer, utils  # noqa: F401

    from benchmarks.support.usual_stack import UsualStack
    from workers.protocol.machine import has_gpu
    from workers.protocol.training import checkpoint_steps

    utils.logging.disable_progress_bar()
    _configure(trial)
    data, definition = trial.data, trial.data.task.definition
    schedule, scoring = trial.protocol.schedules[definition.schedule], definition.scoring
    epochs = schedule.epochs if trial.work == "run" else 1
    steps = [[data.train[index] for index in step] for step in _steps(trial, epochs)]

    def load() -> UsualStack:
        tuning = {"batch_size": trial.tuned_batch, "padding_free": True}
        device = "cuda" if has_gpu() else "cpu"
        return UsualStack(
            trial.model, trial.protocol, device, **tuning if trial.tuned_batch else {}
        )

    def whole_run() -> tuple[Output, ...]:
        stack, stops, kept = load(), [0, *checkpoint_steps(len(steps), schedule)], []
        direct = stack.test(data.test, scoring)
        model = stack.add_adapter(seed=0)

        def validate(step: int) -> None:
            if step in stops:
                score = grade(scoring, data.validation, stack.test(data.validation, scoring)).score
                weights = {k: v.clone() for k, v in model.state_dict().items() if "lora_" in k}
                kept.append((score, -step, weights))

        validate(0)
        stack.train(steps, validate)
        model.load_state_dict(max(kept)[2], strict=False)
        stack.test(data.test, scoring)
        return tuple(direct)

    if trial.work == "run":
        return _timed(whole_run)
    stack = load()
    stack.test(data.test[:1], scoring)  # ours has been warmed up by its proof
    if trial.work == "test":
        return _timed(lambda: tuple(stack.test(data.test, scoring)))
    stack.add_adapter(seed=0)

    def train() -> tuple[Output, ...]:
        stack.train(steps)
        return ()

    return _timed(train)


def fastest_precision(_: None) -> str:
    import torch

    from workers.protocol.weights.products import emulates_bfloat16

    emulates = not torch.cuda.is_available() and emulates_bfloat16(torch.device("cpu"))
    return "float32" if emulates else "bfloat16"


def matrix_rate(trial: Trial) -> tuple[float, str]:
    """The most operations a second that a large square product reaches here, and the machine."""
    import torch

    from workers.protocol.machine import describe, has_gpu
    from workers.protocol.weights.products import product

    _configure(trial)
    size, device = (8192, "cuda") if has_gpu() else (1536, "cpu")
    square = torch.randn(size, size, device=device, dtype=getattr(torch, trial.protocol.precision))
    times = []
    for multiply in [torch.mm, product] * 10:
        started = _now()
        multiply(square, square)
        times.append(_now() - started)
    return 2 * size**3 / min(times), json.dumps(describe(trial.protocol.precision).to_json())


def _configure(trial: Trial) -> None:
    import torch

    torch.set_num_threads(trial.threads)
    torch.backends.mkldnn.enabled = trial.onednn


def _now() -> float:
    """One thread is timed by its CPU time, which other work on the machine hardly disturbs."""
    import torch

    if torch.cuda.is_available():
        torch.cuda.synchronize()
    elif torch.get_num_threads() == 1:
        return time.process_time()
    return time.perf_counter()


def _timed(work: Callable[[], tuple[Output, ...]], operations: list[float] | None = None) -> Timing:
    from workers.protocol.machine import peak_memory_bytes

    started = _now()
    outputs = work()
    return Timing(_now() - started, peak_memory_bytes(), outputs, sum(operations or ()))


def _count_operations(engine: Any, counts: list[float]) -> None:
    """Gather the operations of a dense transformer's products with weights, attention aside."""
    if not hasattr(engine, "head") or any(w.dim() > 2 for w in engine.model.parameters()):
        return
    model, read, slices = engine.model, engine.read, engine.head.slices
    tables = {id(m.weight) for m in model.modules() if hasattr(m, "num_embeddings")}
    body = sum(w.numel() for w in model.base_model.parameters() if id(w) not in tables)

    def counted_read(tokens: list[int], *rest: Any) -> Any:
        counts.append(2 * body * len(tokens) * (2 if model.training else 1))
        return read(tokens, *rest)

    def counted_slices(hidden: Any, *rest: Any) -> Iterator[Any]:
        counts.append(2 * engine.head.weight.numel() * len(hidden) * (2 if model.training else 1))
        return slices(hidden, *rest)

    engine.read, engine.head.slices = counted_read, counted_slices


def _steps(trial: Trial, epochs: int) -> list[list[int]]:
    from workers.protocol.training import plan_steps

    return plan_steps(len(trial.data.train), trial.protocol.batch_size, epochs, seed=0)


def _lay_out(folder: Path, trial: Trial) -> Workspace:
    workspace, task = Workspace(folder), trial.data.task
    job = job_for(
        task,
        mode="direct" if trial.work == "test" else "train",
        model=PinnedModel(id=str(trial.model), revision="0" * 40, files=()),
        protocol=trial.protocol,
        seed=0,
    )
    workspace.prepare(job, trial.data.snapshots.__getitem__)
    return workspace
