"""The work that a GPU replays as graphs, with torch's tracer in the place of CUDA's recorder.

The tracer too keeps only the operations, and with them whatever the host had worked out.
"""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

from benchmarks.host_work import counted
from tests.support.jobs import founding_protocol, made_up_items
from workers.protocol import testing
from workers.protocol.budget import within_memory
from workers.protocol.encoding import Ending, Passage
from workers.protocol.faults import ModelFault
from workers.protocol.packed import decoding, fixed_steps, graphs
from workers.protocol.packed.engine import Packed
from workers.protocol.switches import NO_GRAPHS
from workers.protocol.testing import EncodedSplit
from workers.protocol.training import Training
from workers.protocol.weights.adapter import Adapter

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
    assert held.describe().endswith("since their memory was needed")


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
