"""The memory that routing assumes, and the thorough check allows, is enough for real shapes."""

from contextlib import ExitStack

import pytest
import torch

from benchmarks.memory import LONGEST, SHAPES, allowed, needs, room_to_work, without_weights
from tests.support.stand_ins.meta_card import meta_card
from workers.protocol.budget import starting_budget
from workers.protocol.fast.packed.engine import Packed
from workers.protocol.fast.packed.graphs import NO_ROOM
from workers.protocol.training import Training
from workers.protocol.weights.adapter import Adapter
from workers.selfcheck.trials import gpu_paths
from workers.selfcheck.trials.jobs import made_up_items
from workers.selfcheck.trials.real_shapes import CONTEXT_BYTES, PROTOCOL, WORDS, graphs_are_sound
from workers.selfcheck.trials.shapes import REAL_SHAPES

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU has the self-check")

# For the allocator's gaps and the kernels' scratch, which the meta device does not have.
MARGIN = 1.5
MIB, GIB = 2**20, 2**30


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL_SHAPES)
def test_the_longest_texts_fit_the_least_memory_on_one_gpu_and_on_each_of_a_group(name):
    model, encoder = without_weights(*SHAPES[name])
    rooms = [allowed(model, parts) for parts in (1, 2, 4, 8)]
    needed = needs(model, encoder)
    assert min(needed.values()) > 50e6
    assert MARGIN * max(needed.values()) < min(rooms), needed


def train(shape, memory, items, steps):
    model, encoder = without_weights(*shape)
    examples = [encoder.example(item, LONGEST) for item in items]
    with meta_card(room_to_work(model, memory)), ExitStack() as undo:
        engine = Packed(model)
        engine.install(undo)
        training = Training(engine, Adapter(model, PROTOCOL.adapter, 0).parameters, PROTOCOL, 9, 0)
        training.budget = starting_budget(torch.device("cuda"))
        for done in range(steps):
            training.begin_step(done, examples)
    return training


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mebibytes", "ending"),
    [(23_034, NO_ROOM), (81_559, "1 of 4 steps were replayed")],
    ids=["L4", "H100"],
)
def test_graphs_of_an_8b_model_are_recorded_only_on_a_card_with_room(mebibytes, ending):
    items = made_up_items(8, words=(WORDS[1], WORDS[1]))
    training = train(REAL_SHAPES["Llama-3-8B"], mebibytes * MIB, items, steps=4)
    note = training.engine.notes()["training graphs"]
    assert note.endswith(ending) and graphs_are_sound(note)
    assert training.budget == starting_budget(torch.device("cuda"))


@pytest.mark.parametrize("error", [0.85, 1.15])
def test_the_limits_of_a_full_gpu_bring_out_splitting_and_then_checkpointing(error):
    """Even if a real card's counts are some way off."""
    split, recomputed = (
        train(gpu_paths.WIDE, error * limit * GIB + CONTEXT_BYTES, gpu_paths.LONG[:8], steps=1)
        for limit in gpu_paths.LIMITS_GIB[1:]
    )
    assert split.budget < starting_budget(torch.device("cuda"))
    assert not split.engine.model.is_activation_checkpointing
    assert recomputed.engine.model.is_activation_checkpointing
