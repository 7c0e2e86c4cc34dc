"""The same work in one process and on several ranks, for many models in one group of ranks."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from tests.support.jobs import founding_protocol, made_up_items
from workers.protocol import group
from workers.protocol.encoding import Ending
from workers.protocol.faults import CannotSplit
from workers.protocol.plain import Plain
from workers.protocol.ranks import shards
from workers.protocol.run import choose_engine
from workers.protocol.startup import load_protocol
from workers.protocol.testing import EncodedSplit
from workers.protocol.training import Training
from workers.protocol.warm import WarmModel
from workers.protocol.weights import targets
from workers.protocol.weights.adapter import Adapter
from workers.ranks import environments

STEPS = 4


@dataclass
class Work:
    path: str
    splitting: str | None
    weights: int
    losses: list[float]
    loglikelihoods: list[float]
    texts: list[tuple[int, ...]]

    def gap(self, other):
        ours, theirs = (each.losses + each.loglikelihoods for each in (self, other))
        return max(abs(a - b) for a, b in zip(ours, theirs, strict=True))


def work(folder, precision="float32", recomputes=False, plain=False):
    """Train with the adapter's dropout on, then score and write. Or say why it cannot be split."""
    warm = WarmModel()
    try:
        model, encoder = warm.take(folder, precision)
    except CannotSplit as why:
        return str(why)
    held = sum(weight.numel() for layer in targets.layers(model) for weight in layer.parameters())
    engine, path = (Plain(model), "plain") if plain else choose_engine(model, encoder, 64, True)
    protocol = founding_protocol(optimiser={"learning_rate": 1e-3, "warmup_steps": 0})
    assert protocol.adapter.dropout
    adapter = Adapter(model, protocol.adapter, seed=0)
    shards.adapt(model, plain=isinstance(engine, Plain))
    if recomputes:
        model.activation_checkpointing_enable()
    training = Training(engine, adapter.parameters, protocol, STEPS, seed=0)
    losses = [
        training.step(done, [encoder.example(item, 64) for item in made_up_items(4, seed=done)])
        for done in range(STEPS)
    ]
    scored, written = (
        EncodedSplit(made_up_items(4, written=each), encoder, Ending(encoder, [], 4)).evaluate(
            engine
        )
        for each in (False, True)
    )
    splitting = warm.splitting and f"{warm.splitting.plan.layout}, {warm.splitting.proof}"
    scores = [value for output in scored for value in output.loglikelihoods]
    texts = [output.tokens for output in written]
    return Work(path.partition(":")[0], splitting, held, losses, scores, texts)


@contextmanager
def ranks(count):
    """Gives a function that makes a call on every rank. All are forked from one import of torch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with TemporaryDirectory() as folder:
        places = environments(count, Path(folder))
        pools = [ProcessPoolExecutor(1, context, _join, (place,)) for place in places]

        def on_every_rank(function, *arguments, **options):
            pending = [pool.submit(function, *arguments, **options) for pool in pools]
            return [each.result(120) for each in pending]

        try:
            yield on_every_rank
        finally:
            for pool in pools:
                for process in (pool._processes or {}).values():
                    process.kill()
                pool.shutdown()


def _join(place):
    os.environ.update(place)
    torch.set_num_threads(1)
    load_protocol()
    group.join()
