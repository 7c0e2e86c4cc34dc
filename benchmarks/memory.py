"""What real models' shapes need of a GPU's memory, against what routing allows. No GPU is used.

The protocol runs on the meta device, on the least work that it cannot split. The counts are floors:
the allocator's gaps and the kernels' scratch come on top. A rank is taken to need as much room to
work as one process does.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from consortium.spec.memory import least_memory
from tests.support.stand_ins.meta_card import meta_card
from workers.protocol.encoding import Encoder, Ending
from workers.protocol.fast.proof import choose_engine
from workers.protocol.startup import load_protocol
from workers.protocol.testing import EncodedSplit
from workers.protocol.training import Training
from workers.protocol.weights.adapter import Adapter
from workers.protocol.weights.products import frozen_linear
from workers.selfcheck.trials.gpu_paths import LONG
from workers.selfcheck.trials.jobs import made_up_items
from workers.selfcheck.trials.models import random_model, toy_tokenizer
from workers.selfcheck.trials.real_shapes import CONTEXT_BYTES, PROTOCOL
from workers.selfcheck.trials.shapes import AS_RELEASED, REAL_SHAPES

# cuBLAS is set to take 32 MiB, and the forward and the backward thread each have it do so.
WORKSPACES = 64 * 2**20
LONGEST = 1024
DECODER = ("hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")


def _decoder(vocabulary: int, layers: int, *widths: int, **others: Any) -> dict[str, Any]:
    sizes = dict(zip(DECODER, widths, strict=True))
    return {"vocab_size": vocabulary, "num_hidden_layers": layers} | sizes | others


SHAPES = REAL_SHAPES | {
    "Qwen2.5-0.5B": ("qwen2", _decoder(151936, 24, 896, 4864, 14, 2, tie_word_embeddings=True)),
    "Gemma-2-2B": ("gemma2", {"vocab_size": 256000}),
    "Qwen3.5-9B": ("qwen3_5_text", {"vocab_size": 248320}),
    "gpt-oss-20b": ("gpt_oss", _decoder(201088, 24, 2880, 2880, 64, 8, num_local_experts=32)),
    "Mixtral-8x7B": ("mixtral", {"vocab_size": 32000}),
    "Llama-3-70B": ("llama", _decoder(128256, 80, 8192, 28672, 64, 8)),
}


def without_weights(architecture: str, sizes: dict[str, Any]) -> tuple[Any, Encoder]:
    """As `load` gives a model in bfloat16."""
    tokenizer = toy_tokenizer()
    with torch.device("meta"):
        model = random_model(architecture, tokenizer, **sizes | AS_RELEASED)
    head = model.get_output_embeddings()
    head.forward = partial(frozen_linear, head.weight, head.bias)
    return model.requires_grad_(False).eval(), Encoder(tokenizer, LONGEST, len(tokenizer))


def room_to_work(model: Any, memory: float, parts: int = 1) -> float:
    """What is left of a GPU with so much `memory`, once it holds its share of the weights."""
    unsplit = {model.get_input_embeddings().weight, model.get_output_embeddings().weight}
    held = sum(each.nbytes / (1 if each in unsplit else parts) for each in model.parameters())
    return memory - CONTEXT_BYTES - WORKSPACES - held


def allowed(model: Any, parts: int = 1) -> float:
    return room_to_work(model, least_memory(model.num_parameters(), "bfloat16", parts), parts)


def needs(model: Any, encoder: Encoder) -> dict[str, int]:
    """The most bytes beside the weights, in each kind of work."""

    def work() -> Iterator[str]:
        engine, path = choose_engine(model, encoder, LONGEST + 1, writes=True)
        if path.startswith("plain"):
            raise RuntimeError(f"It ran {path}.")
        yield "proof"
        prompts = made_up_items(1, written=True, words=(900, 1000))
        for name, items in (("scoring", LONG[:1]), ("writing", prompts)):
            EncodedSplit(items, encoder, Ending(encoder, [], 2)).evaluate(engine)
            yield name
        adapter = Adapter(model, PROTOCOL.adapter, seed=0)
        training = Training(engine, adapter.parameters, PROTOCOL, steps=2, seed=0)
        model.activation_checkpointing_enable()
        for done in range(2):  # The second has the optimiser's state beside it.
            training.begin_step(done, [encoder.example(LONG[0], LONGEST)])
        yield "training"

    with meta_card(room=2**50) as card:
        return {name: card.take_peak() for name in work()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help=", ".join(SHAPES))
    load_protocol()
    for name in parser.parse_args().shapes:
        model, encoder = without_weights(*SHAPES[name])
        rooms = {f"allowed on {parts}": allowed(model, parts) for parts in (1, 8)}
        figures = needs(model, encoder) | rooms
        print(f"{name:14}", *(f"{kind} {size / 1e6:6,.0f}" for kind, size in figures.items()), "MB")


if __name__ == "__main__":
    main()
