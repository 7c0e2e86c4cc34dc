"""The code that runs only on a GPU, and that a toy's run does not reach."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from accelerate import dispatch_model
from torch import Tensor

from workers.protocol.budget import release_memory
from workers.protocol.encoding import Ending
from workers.protocol.fast.packed.attention import Layer, RowAttention, has_variable_length
from workers.protocol.fast.packed.rows import Row
from workers.protocol.fast.proof import choose_engine
from workers.protocol.loading import load
from workers.protocol.run import run_job
from workers.protocol.testing import EncodedSplit
from workers.protocol.warm import WarmModel
from workers.protocol.weights.adapter import Adapter
from workers.protocol.weights.products import product
from workers.selfcheck.findings import Figures
from workers.selfcheck.trials import require
from workers.selfcheck.trials.jobs import founding_protocol, lay_out_job, made_up_items
from workers.selfcheck.trials.models import save_random_model
from workers.selfcheck.trials.resuming import TWO_CHECKPOINTS, run_twice
from workers.selfcheck.trials.shapes import AS_RELEASED, TOY_SHAPES

GIB = 2**30
# Each is cut to the protocol's 1,024 tokens.
LONG = made_up_items(16, words=(900, 1000))
# Such a model's step fits the first limit whole, the second in parts, and the third checkpointed.
WIDE: tuple[str, dict[str, Any]] = (
    "llama",
    TOY_SHAPES["llama"] | {"hidden_size": 512, "intermediate_size": 8192, "num_hidden_layers": 16},
)
LIMITS_GIB = (16, 3.5, 1.1)


@contextmanager
def memory_limited(size: float) -> Iterator[None]:
    """This process's allocator behaves as if its GPU had so many bytes."""
    release_memory()
    total = torch.cuda.get_device_properties().total_memory
    torch.cuda.set_per_process_memory_fraction(min(size / total, 1.0))
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def _error(found: Tensor, expected: Tensor) -> float:
    found, expected = found.double().cpu(), expected.double().cpu()
    return ((found - expected).norm() / expected.norm()).item()


def _variable_length_attention(_scratch: Path) -> Figures:
    if torch.cuda.get_device_capability() < (8, 0):
        return {"skipped": "the kernel needs compute capability 8.0"}
    attention = RowAttention(Row([[[0] * length] for length in (300, 1, 77)], share=False))
    parts = [
        torch.randn(378, heads, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
        for heads in (8, 2, 2)
    ]
    query, key, value = parts
    errors: list[float] = []
    for layer in (Layer(scale=0.2), Layer(scale=0.2, window=40)):
        used = has_variable_length(query.device, query.dtype, (64, 64), layer)
        require(used, "The kernel is not used.")
        found = attention.variable_length(query, key, value, layer)
        expected = attention.in_blocks(query.float(), key.float(), value.float(), layer)
        pull = torch.randn_like(expected)
        ours, exact = (
            [out, *torch.autograd.grad((out * pull).sum(), parts)] for out in (found, expected)
        )
        errors += map(_error, ours, exact)
    require(max(errors) < 0.01, f"It differs from attention in blocks by {max(errors):.1e}.")
    return {"error": max(errors)}


def _float32_logits(_scratch: Path) -> Figures:
    hidden, weight = (torch.randn(rows, 512, device="cuda").bfloat16() for rows in (33, 1001))
    error = _error(product(hidden, weight), hidden.double() @ weight.double().T)
    require(error < 1e-5, f"They are rounded, by {error:.1e}.")
    return {"error": error}


def _long_examples(scratch: Path) -> Figures:
    """Kernels that add in any order do so only once a row fills many blocks of threads."""
    protocol = founding_protocol(precision="bfloat16", schedules=TWO_CHECKPOINTS)
    architectures = ("gpt2", "llama", "gemma2", "mixtral", "gpt_oss", "lfm2", "qwen3_5_text")
    for name in architectures:
        model = save_random_model(scratch / name / "model", name, **TOY_SHAPES[name])
        run_twice(scratch / name, model, WarmModel(), protocol=protocol, train=LONG)
    return {"repeated_to_the_bit": ", ".join(architectures)}


def _a_full_gpu(scratch: Path) -> Figures:
    if torch.cuda.device_count() > 1:
        return {"skipped": "it is tried on single GPUs"}
    with torch.device("cuda"):
        model = save_random_model(scratch / "model", WIDE[0], **WIDE[1] | AS_RELEASED)
    protocol = founding_protocol(
        precision="bfloat16", adapter={"dropout": 0}, schedules=TWO_CHECKPOINTS
    )
    ways, losses = [], []
    for gibibytes in LIMITS_GIB:
        workspace = lay_out_job(scratch / str(gibibytes), protocol=protocol, train=LONG)
        with memory_limited(gibibytes * GIB):
            report = run_job(workspace, model, lambda _: None)
        ways.append(report.environment.paths["memory"])
        losses.append(torch.tensor([point.loss for point in report.curve[1:]]))
    require(ways[1] != ways[2] and "checkpointing" in ways[2], f"It went: {'; '.join(ways)}.")
    error = max(_error(each, losses[0]) for each in losses)
    require(error < 2e-3, f"Short of memory, its losses differ by {error:.1e}.")
    return {"error": error, "with_3.5_GiB": ways[1], "with_1.1_GiB": ways[2]}


def _two_devices(scratch: Path) -> Figures:
    """The CPU stands in for a second GPU: it computes its layers, and does not just store them."""
    folder = save_random_model(scratch, "llama", **TOY_SHAPES["llama"])
    first = dict.fromkeys(("model.embed_tokens", "model.rotary_emb", "model.layers.0"), "cpu")
    second = dict.fromkeys(("model.layers.1", "model.norm", "lm_head"), 0)
    texts, gradients = [], []
    for spread in (False, True):
        model, encoder = load(folder, "float32", on_cpu=spread)
        if spread:
            dispatch_model(model, first | second, main_device="cpu")
        engine, path = choose_engine(model, encoder, longest=80, writes=True)
        require(path.startswith("packed"), f"It ran {path}.")
        split = EncodedSplit(made_up_items(6, written=True), encoder, Ending(encoder, ["e"], 12))
        texts.append(split.evaluate(engine))
        adapter = Adapter(model, founding_protocol().adapter, seed=0)
        groups = [[encoder.example(item, 1024)] for item in made_up_items(4)]
        engine.log_probabilities(groups).mean().backward()
        parts = [each.grad.cpu().flatten() for each in adapter.parameters if each.grad is not None]
        gradients.append(torch.cat(parts))
    require(texts[0] == texts[1], "It writes other texts.")
    error = _error(*gradients)
    require(error < 1e-3, f"Its gradients differ by {error:.1e}.")
    return {"error": error}


TRIALS: dict[str, Callable[[Path], Figures]] = {
    "variable-length attention": _variable_length_attention,
    "float32 logits from bfloat16": _float32_logits,
    "long examples": _long_examples,
    "a full GPU": _a_full_gpu,
    "a model over two devices": _two_devices,
}
