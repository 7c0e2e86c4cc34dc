"""What a step asks of the host, without graphs, on a Llama of 32 layers and hardly any width.

An operation is anything that reaches torch's kernels but a view. A read makes the host wait.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workers.protocol.startup import load_protocol
from workers.protocol.switches import NO_GRAPHS

STEPS, TOKENS = 10, 33


@dataclass
class Count:
    operations: int = 0
    reads: int = 0


@contextmanager
def counted() -> Iterator[Count]:
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, _types: Any, args: Any, kwargs: Any = None) -> Any:
            count.operations += not (func.is_view or func is torch.ops.aten._unsafe_view.default)
            count.reads += torch.Tag.data_dependent_output in func.tags
            return func(*args, **kwargs or {})

    count = Count()
    with Counting():
        yield count


def measure(folder: Path, precision: str) -> str:
    import torch

    from workers.protocol.encoding import Ending
    from workers.protocol.fast.proof import choose_engine
    from workers.protocol.loading import load
    from workers.protocol.training import Training
    from workers.protocol.weights.adapter import Adapter
    from workers.selfcheck.trials.jobs import founding_protocol, made_up_items

    model, encoder = load(folder, precision)
    engine, _ = choose_engine(model, encoder, longest=100, writes=True)
    with torch.no_grad(), counted() as writing:
        ((_, text),) = engine.generate([[5, 6, 7]], Ending(encoder, [], TOKENS), 2048)
    protocol = founding_protocol()
    training = Training(engine, Adapter(model, protocol.adapter, 0).parameters, protocol, 99, 0)
    examples = [encoder.example(item, 1024) for item in made_up_items(8, words=(10, 45))]
    training.step(0, examples)
    with counted() as step:
        training.begin_step(1, examples)
    started = time.process_time()
    for done in range(STEPS):
        training.begin_step(2 + done, examples)
    milliseconds = 1000 * (time.process_time() - started) / STEPS
    return (
        f"{model.device.type}, {precision}: a training step takes {step.operations:,} operations, "
        f"{step.reads} reads and {milliseconds:.0f} ms; a generated token "
        f"{writing.operations // len(text):,} operations."
    )


def main() -> None:
    os.environ[NO_GRAPHS] = "operations are being counted"
    load_protocol()
    from workers.protocol import machine
    from workers.selfcheck.trials.models import save_random_model
    from workers.selfcheck.trials.shapes import AS_RELEASED, TOY_SHAPES

    machine.make_repeatable()
    shape = TOY_SHAPES["llama"] | AS_RELEASED | {"num_hidden_layers": 32}
    with tempfile.TemporaryDirectory() as scratch:
        folder = save_random_model(Path(scratch), "llama", **shape)
        for precision in ("bfloat16", "float32"):
            print(measure(folder, precision))


if __name__ == "__main__":
    main()
