"""Put a toy of every causal architecture through the whole protocol, and time the path it takes.

The figures are how many times as fast as the plain path it scores, trains and writes, by CPU time.
A toy's products are tiny, so they mostly count passes and operations. An architecture is unbuilt
where shrinking its default configuration gives no model whose own forward pass runs. That is a
limit of this script, and says nothing about the protocol.
"""

import argparse
import multiprocessing
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from benchmarks.support.shrinking import build
from consortium.spec.hub.architectures import WRAPPERS, model_types
from consortium.spec.protocol import Protocol
from tests.support.jobs import founding_protocol, lay_out_job, made_up_items
from workers.protocol.startup import load_protocol

ITEMS, WORDS, NEW_TOKENS, STEPS = 32, (5, 40), 16, 2


class Outcome(NamedTuple):
    architecture: str
    path: str
    remark: str
    ratios: tuple[float, ...] = ()

    def worst_first(self) -> tuple[bool, bool, float]:
        return self.path != "failed", self.path == "unbuilt", min(self.ratios, default=0)


def attempt(architecture: str, precision: str) -> Outcome:
    warnings.simplefilter("ignore")
    run_job = load_protocol()
    protocol = founding_protocol(precision=precision, max_new_tokens=4)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        try:
            build(architecture, folder)
        except Exception as error:
            return Outcome(architecture, "unbuilt", repr(error))
        try:
            for written, mode in ((False, "train"), (True, "direct")):
                job = {"written": written, "mode": mode, "schedule": "one_epoch"}
                workspace = lay_out_job(Path(scratch, mode), protocol=protocol, **job)
                report = run_job(workspace, folder, lambda _: None)
            own = seconds(folder, protocol, plain=False)
        except Exception as error:
            return Outcome(architecture, "failed", repr(error))
        path, _, remark = report.environment.paths["generation"].partition(": ")
        try:
            plain = seconds(folder, protocol, plain=True)
        except Exception as error:
            return Outcome(architecture, path, f"its plain path fails: {error!r}")
    ratios = tuple(slow / fast for slow, fast in zip(plain, own, strict=True))
    return Outcome(architecture, path, remark, ratios)


def seconds(folder: Path, protocol: Protocol, *, plain: bool) -> list[float]:
    """To score, to train and to write."""
    from workers.protocol.encoding import Ending
    from workers.protocol.fast.proof import choose_engine
    from workers.protocol.loading import load
    from workers.protocol.plain import Plain
    from workers.protocol.testing import EncodedSplit
    from workers.protocol.training import Training
    from workers.protocol.weights.adapter import Adapter

    model, encoder = load(folder, protocol.precision)
    engine = Plain(model) if plain else choose_engine(model, encoder, 128, writes=True)[0]
    choices, prompts = (made_up_items(ITEMS, written=each, words=WORDS) for each in (False, True))
    ending = Ending(encoder, [], NEW_TOKENS)
    score, write = (EncodedSplit(items, encoder, ending).evaluate for items in (choices, prompts))
    scoring, writing = timed(partial(score, engine)), timed(partial(write, engine))

    examples = [encoder.example(item, protocol.max_example_tokens) for item in choices]
    training = Training(engine, Adapter(model, protocol.adapter, 0).parameters, protocol, STEPS, 0)
    steps = [examples[done :: ITEMS // protocol.batch_size] for done in range(STEPS)]
    return [scoring, timed(lambda: [training.step(*step) for step in enumerate(steps)]), writing]


def timed(work: Callable[[], Any]) -> float:
    """The better of two, since the first may have kernels to make."""
    times = []
    for _ in range(2):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architectures", nargs="*", default=[*model_types()["causal"], *WRAPPERS])
    parser.add_argument("--precision", default="float32", choices=("float32", "bfloat16"))
    parser.add_argument("--processes", type=int, default=1)
    arguments = parser.parse_args()
    work = partial(attempt, precision=arguments.precision)
    with multiprocessing.get_context("spawn").Pool(arguments.processes) as pool:
        found = tqdm(pool.imap(work, arguments.architectures), total=len(arguments.architectures))
        outcomes = sorted(found, key=Outcome.worst_first)
    print(f"{'Type':24} {'Path':8} Scoring Training Writing")
    for each in outcomes:
        ratios = " ".join(f"{ratio:6.1f}x" for ratio in each.ratios)
        print(f"{each.architecture:24} {each.path:8} {ratios}  {each.remark[:200]}")
    print(dict(Counter(each.path for each in outcomes)))


if __name__ == "__main__":
    main()
