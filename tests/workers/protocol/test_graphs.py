"""The work that a GPU replays as graphs, with torch's tracer in the place of CUDA's recorder.

The tracer too keeps only the operations, and with them whatever the host had worked out.
"""

from contextlib import nullcontext
from itertools import cycle
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

from benchmarks.host_work import counted
from tests.support.jobs import founding_protocol, made_up_items
from workers.cache import GIB
from workers.protocol import testing
from workers.protocol.budget import within_memory
from workers.protocol.encoding import Ending, Passage
from workers.protocol.fast.packed import decoding, fixed_steps, graphs
from workers.protocol.fast.packed.engine import Packed
from workers.protocol.faults import ModelFault
from workers.protocol.switches import NO_GRAPHS
from workers.protocol.testing import EncodedSplit
from workers.protocol.training import Training
from workers.protocol.weights.adapter import Adapter
from workers.selfcheck.trials.real_shapes import graphs_are_sound

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU has the self-check")


def traced(step, inputs):
    return torch.no_grad()(make_fx(lambda *given: step(*given))(*inputs))


def refusing(_step, _inputs):
    raise RuntimeError("operation not permitted when stream is capturing\nMore of the same.")


def stuck(step, inputs):
    """A graph that has kept an input by mistake."""
    result = step(*inputs)
    return lambda *_: result


@pytest.fixture
def record_with(monkeypatch):
    return lambda recorder: monkeypatch.setitem(graphs.RECORDERS, "cpu", lambda: recorder)


def train(engine, encoder, steps=5, **adapter):
    protocol = founding_protocol(adapter=adapter, optimiser={"learning_rate": 0.01})
    lora = Adapter(engine.model, protocol.adapter, seed=0)
    training = Training(engine, lora.parameters, protocol, steps, seed=0)
    examples = [encoder.example(item, 1024) for item in made_up_items(8)]
    for done in range(steps):
        training.begin_step(done, examples[done:] + examples[:done])
    return training.losses(), lora.to_bytes()


@given(st.lists(st.lists(st.integers(1, 9), min_size=2, max_size=200), min_size=1, max_size=8))
def test_a_fixed_row_counts_each_predicted_token_once_and_no_padding(texts):
    row, bounds = fixed_steps.lay_out([Passage(text, len(text) - 1) for text in texts])
    tokens, positions, targets, counts = row.tolist()
    assert len(tokens) % 64 == 0 and 0 < len(tokens) - sum(counts) <= 128
    for text, start, end in zip(texts, bounds.tolist(), bounds.tolist()[1:], strict=False):
        assert (tokens[start:end], targets[start:end]) == (text[:-1], text[1:])
        assert (positions[start:end], set(counts[start:end])) == (list(range(end - start)), {1})
    assert bounds[-1] == len(tokens) and not any(counts[bounds[-2] :])


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "mixtral"])
def test_fixed_rows_train_as_the_models_own_forward_pass_does(engines, architecture, monkeypatch):
    monkeypatch.setenv(NO_GRAPHS, "this is a test")
    monkeypatch.setitem(graphs.RECORDERS, "cpu", None)
    plain, packed, encoder = engines(architecture)
    expected, _ = train(plain, encoder, dropout=0)
    assert train(packed, encoder, dropout=0)[0] == pytest.approx(expected, abs=1e-4)
    note = "0 of 5 steps were replayed; no more, since this is a test"
    assert packed.notes() == {"training graphs": note}


@pytest.mark.slow
def test_training_is_the_same_to_the_bit_whether_graphs_work_fail_or_differ(engines, record_with):
    outcomes, notes = [], []
    for recorder in (traced, refusing, stuck):
        record_with(recorder)
        _, packed, encoder = engines("gpt2")  # It has dropout in every layer.
        outcomes.append(train(packed, encoder))
        notes.append(packed.notes()["training graphs"].partition(" of 5 steps were replayed")[::2])
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert notes == [
        ("2", ""),
        ("0", "; no more, since one failed: operation not permitted when stream is capturing"),
        ("0", "; no more, since a graph gave other numbers than the step itself"),
    ]


@pytest.mark.parametrize(
    ("architecture", "recorder"), [("gpt2", traced), ("gemma2", traced), ("llama", stuck)]
)
def test_stretches_of_tokens_give_the_same_texts(
    engines, record_with, monkeypatch, architecture, recorder
):
    _, one_by_one, encoder = engines(architecture)
    split = EncodedSplit(made_up_items(9, written=True), encoder, Ending(encoder, ["e", "A"], 21))
    expected = split.evaluate(one_by_one)
    record_with(recorder)
    monkeypatch.setitem(decoding.BUDGETS_STORED, "cpu", 1)
    monkeypatch.setattr(testing, "starting_budget", lambda _: 300)  # A slot is used many times.
    in_stretches = Packed(one_by_one.model)
    assert split.evaluate(in_stretches) == expected
    assert in_stretches.notes()["generation graphs"].startswith("0 of") == (recorder is stuck)


def test_a_text_may_end_at_the_last_position_that_the_model_has(engines, record_with):
    plain, packed, encoder = engines("gpt2", max_position_embeddings=48)
    items = made_up_items(2, written=True, words=(60, 70))
    split = EncodedSplit(items, encoder, Ending(encoder, [], 10))
    record_with(refusing)
    assert split.evaluate(Packed(packed.model)) == split.evaluate(plain)


def test_a_logit_that_is_not_finite_is_found_within_a_stretch(engines, record_with):
    _, packed, encoder = engines("gpt2")
    packed.model.transformer.wpe.weight[6] = torch.nan
    record_with(refusing)
    with torch.no_grad(), pytest.raises(ModelFault, match="a logit that is NaN"):
        list(Packed(packed.model).generate([[5, 6, 7]], Ending(encoder, [], 9), 256))


def test_graphs_give_their_memory_back_before_any_work_is_split(record_with):
    record_with(stuck)
    held = graphs.Graphs()
    for _ in range(2):
        held.run(torch.neg, torch.ones(3))

    def work(budget):
        if not held.refusal:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    assert within_memory(work, 8, least=8) == (None, 8)
    assert held.describe().endswith(graphs.NO_ROOM)


@pytest.fixture
def card(monkeypatch):
    """What CUDA's recorder asks of a card. torch has 32 streams to hand out."""
    card = SimpleNamespace(total=24 * GIB, fraction=1.0, held=16 * GIB, cached=0, captures=[])
    calls = {
        "graph_pool_handle": object,
        "Stream": cycle(range(32)).__next__,
        "CUDAGraph": object,
        "graph": lambda _graph, _pool, stream: nullcontext(card.captures.append(stream)),
        "set_sync_debug_mode": lambda _: None,
        "empty_cache": lambda: setattr(card, "cached", 0),
        "memory_reserved": lambda: card.held + card.cached,
        "mem_get_info": lambda: (card.total - card.held - card.cached, card.total),
        "get_per_process_memory_fraction": lambda: card.fraction,
    }
    for name, call in calls.items():
        monkeypatch.setattr(torch.cuda, name, call)
    monkeypatch.setitem(graphs.RECORDERS, "cpu", graphs.CudaRecorder)
    return card


@pytest.mark.parametrize(
    ("gibibytes", "fraction", "recorded"), [(3.5, 1.0, True), (4, 1.0, False), (3.5, 0.9, False)]
)
def test_a_graph_is_recorded_only_with_room_for_the_step_beside_it(
    card, gibibytes, fraction, recorded
):
    def step(given):
        card.cached = gibibytes * GIB
        return -given

    card.fraction, held = fraction, graphs.Graphs()
    for _ in range(2):
        assert held.run(step, torch.ones(1)) == -1
    assert (len(card.captures), held.refusal) == ((1, None) if recorded else (0, graphs.NO_ROOM))


def test_graphs_that_end_at_different_times_never_share_a_stream(card):
    training, writing = graphs.Graphs(), graphs.Graphs()
    for held in (training, *[writing] * 40):
        for _ in range(2):
            held.run(torch.neg, torch.ones(1))
        writing.forget()
    assert len(card.captures) == 41 and card.captures[0] not in card.captures[1:]


def test_no_value_is_read_in_a_training_step_or_within_a_stretch(engines, record_with):
    record_with(refusing)
    _, packed, encoder = engines()
    protocol = founding_protocol()
    with torch.no_grad(), counted() as count:
        list(packed.generate([[5, 6, 7]], Ending(encoder, [], 9), 256))
    assert count.reads == 0
    training = Training(
        packed, Adapter(packed.model, protocol.adapter, 0).parameters, protocol, 1, 0
    )
    with counted() as count:
        training.begin_step(0, [encoder.example(item, 1024) for item in made_up_items(8)])
    assert count.reads == 0 < count.operations


def test_the_thorough_check_excuses_graphs_only_for_want_of_room_or_by_the_switch(
    record_with, monkeypatch
):
    def full(_step, _inputs):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    def passes(recorder):
        record_with(recorder)
        held = graphs.Graphs()
        for value in range(4):
            held.run(torch.neg, torch.tensor([value]))
        return graphs_are_sound(held.describe())

    assert [passes(each) for each in (traced, full, refusing, stuck)] == [True, True, False, False]
    monkeypatch.setenv(NO_GRAPHS, "the operator says so")
    assert passes(refusing)
