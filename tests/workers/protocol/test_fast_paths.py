from contextlib import ExitStack

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from consortium.spec.items import Question
from tests.support.jobs import founding_protocol, made_up_items
from tests.support.planted_errors import PLANTED, planted
from tests.support.stand_ins.tiny_models import ARCHITECTURES, small_model
from workers.protocol import testing
from workers.protocol.encoding import Ending
from workers.protocol.fast import head
from workers.protocol.fast.packed import decoding
from workers.protocol.fast.packed.engine import Packed, _first_key
from workers.protocol.fast.packed.rows import Row
from workers.protocol.fast.padded.engine import Padded
from workers.protocol.fast.proof import choose_engine
from workers.protocol.loading import load
from workers.protocol.plain import Plain
from workers.protocol.testing import EncodedSplit
from workers.protocol.weights.adapter import Adapter
from workers.selfcheck.trials.shapes import PADDED

ODD_QUESTIONS = [
    Question(prompt="The ", choices=("red water", "blue"), ending="is the light."),
    Question(prompt="", choices=("yes", "yes", "yes and no")),
]


def values(outputs):
    return [value for output in outputs for value in output.loglikelihoods]


def one_at_a_time(model, passage):
    tokens = torch.tensor([passage.tokens], device=model.device)
    every = model(tokens).logits[0, :-1].log_softmax(-1).gather(1, tokens[0, 1:, None])
    return every[-passage.scored :].sum().item()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_choices_score_as_in_the_models_own_forward_pass(engines, architecture):
    plain, chosen, encoder = engines(architecture)
    split = EncodedSplit([*made_up_items(8), *ODD_QUESTIONS], encoder, Ending(encoder, [], 8))
    expected = [one_at_a_time(plain.model, passage) for group in split.groups for passage in group]
    assert isinstance(chosen, Padded if architecture in PADDED else Packed)
    assert values(split.evaluate(chosen)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_text_is_written_as_if_it_were_alone(engines, architecture, monkeypatch):
    plain, chosen, encoder = engines(architecture)
    ending = Ending(encoder, ["e", "A", "r "], 24)
    split = EncodedSplit(made_up_items(8, written=True), encoder, ending)
    room = max(len(prompt.tokens) for (prompt,) in split.groups) + ending.most
    monkeypatch.setitem(decoding.BUDGETS_STORED, plain.model.device.type, 1)
    monkeypatch.setattr(testing, "starting_budget", lambda _: 3 * room)  # for eight prompts
    expected = []
    for (prompt,) in split.groups:
        written = []
        while not written or not ending.reached(written):
            tokens = torch.tensor([prompt.tokens + written], device=plain.model.device)
            written.append(plain.model(tokens).logits[0, -1].argmax().item())
        expected.append(written)
    assert len(set(map(len, expected))) > 1 or architecture in ("bloom", "mamba")  # they stutter
    assert [output.text for output in split.evaluate(chosen)] == list(map(ending.text, expected))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_gradients_are_those_of_the_models_own_forward_pass(engines, architecture):
    plain, packed, encoder = engines(architecture)
    groups = [[encoder.example(item, 1024)] for item in made_up_items(4)]
    gradients = []
    for engine in (plain, packed):
        adapter = Adapter(engine.model, founding_protocol().adapter, seed=0)
        for weight in adapter.parameters:
            torch.nn.init.normal_(weight, std=0.02)
        engine.log_probabilities(groups).mean().backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in adapter.parameters]))
    assert (gradients[1] - gradients[0]).norm() < 1e-4 * gradients[0].norm()


@pytest.mark.parametrize("architecture", ["gpt2", "gemma2"])
def test_slicing_the_vocabulary_changes_no_number(engines, architecture, monkeypatch):
    _, packed, _ = engines(architecture, vocab_size=1300)
    hidden = torch.randn(5, 32, generator=torch.Generator().manual_seed(0), requires_grad=True)
    places, targets = (
        torch.tensor([0, 0, 1, 2, 3, 4]),
        torch.tensor([0, 511, 512, 1023, 1024, 1299]),
    )

    def numbers():
        found = packed.head.log_probabilities(hidden, places, targets)
        return (
            found,
            torch.autograd.grad(found.sum(), hidden),
            packed.head.next_tokens(hidden.detach()).tolist(),
        )

    whole = numbers()
    monkeypatch.setattr(head, "LOGITS_AT_ONCE", {"cpu": 1, "cuda": 1})
    assert len(list(packed.head.slices(hidden.detach().to(packed.model.device)))) == 3
    torch.testing.assert_close(numbers(), whole)


@pytest.mark.parametrize("budget", [1, 90])
def test_batch_size_and_order_change_no_score(engines, budget, monkeypatch):
    _, packed, encoder = engines()
    items, ending = made_up_items(12), Ending(encoder, [], 8)
    together = EncodedSplit(items, encoder, ending).evaluate(packed)
    monkeypatch.setattr(testing, "starting_budget", lambda _: budget)
    apart = EncodedSplit(items[::-1], encoder, ending).evaluate(packed)[::-1]
    assert values(apart) == pytest.approx(values(together), abs=1e-4)


texts = st.lists(st.integers(0, 2), min_size=1, max_size=5)


@given(st.lists(st.lists(texts, min_size=1, max_size=3), min_size=1, max_size=3), st.booleans())
def test_a_token_sees_exactly_the_tokens_of_its_own_text_up_to_itself(groups, share):
    row = Row(groups, share=share)
    places, visible, seats = row.blocks
    every = [text for group in groups for text in group]
    for text, path in zip(every, row.paths, strict=True):
        assert [row.tokens[place] for place in path] == text
        for position, place in enumerate(path):
            block, seat = divmod(int(seats[place]), places.shape[1])
            assert places[block][visible[block, seat]].tolist() == path[: position + 1]
            assert row.positions[place] == position
    beginnings = [tuple(text[: end + 1]) for text in every for end in range(len(text))]
    assert len(row.tokens) == len(set(beginnings) if share else beginnings)


def test_turning_weights_in_place_leaves_the_models_files_alone(tiny):
    stored = (tiny("gpt2") / "model.safetensors").read_bytes()
    model, encoder = load(tiny("gpt2"), "float32")
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    assert isinstance(choose_engine(model, encoder, longest=40, writes=False)[0], Packed)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert (tiny("gpt2") / "model.safetensors").read_bytes() == stored


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_small_difference_sends_a_model_down_the_plain_path_unchanged(tiny, precision):
    model, encoder = load(tiny("gpt2"), precision)
    model.lm_head.register_forward_hook(lambda _layer, _inputs, logits: logits * 1.01)
    engine, path = choose_engine(model, encoder, longest=40, writes=False)
    assert isinstance(engine, Plain)
    assert path.startswith("plain: the fast paths differ from the model's own by")
    assert model.config._attn_implementation == "sdpa"
    assert not any("forward" in vars(module) for module in model.transformer.modules())


def test_the_proof_reaches_as_far_as_the_job_does(tiny):
    """Llama applies no window, so one that only the packed path is told of is a late difference."""
    for longest, kind in ((20, Packed), (60, Padded)):
        model, encoder = load(tiny(), "float32")
        model.model.layers[0].self_attn.register_forward_pre_hook(
            lambda _layer, args, kwargs: (args, kwargs | {"sliding_window": 30}), with_kwargs=True
        )
        assert isinstance(choose_engine(model, encoder, longest, writes=False)[0], kind)


@pytest.mark.parametrize("architecture", ["gpt2", "gemma2", "mamba"])
def test_bfloat16_stays_near_float32_and_keeps_its_path(engines, architecture):
    _, exact, encoder = engines(architecture)
    _, rounded, _ = engines(architecture, "bfloat16")
    split = EncodedSplit(made_up_items(6), encoder, Ending(encoder, [], 8))
    assert (type(rounded), rounded.model.dtype) == (type(exact), torch.bfloat16)
    assert values(split.evaluate(rounded)) == pytest.approx(values(split.evaluate(exact)), rel=0.02)


@pytest.fixture(scope="module")
def pythia():
    """Its logits are in the thousands, so even float32 rounds its log-probabilities by 1e-2."""
    return load(small_model("EleutherAI/pythia-70m-deduped"), "float32")


@pytest.mark.slow
@pytest.mark.parametrize("error", [None, *PLANTED])
def test_the_proof_tells_a_real_models_rounding_from_an_error(pythia, error):
    with ExitStack() as undo:
        if error:
            undo.enter_context(planted(error, window=140))
        engine, path = choose_engine(*pythia, longest=160, writes=False, undo=undo)
    assert isinstance(engine, Padded if error else Packed), path


def test_a_proof_that_runs_out_of_memory_says_so(tiny, monkeypatch, caplog):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(Packed, "log_probabilities", full)
    _, path = choose_engine(*load(tiny(), "float32"), longest=40, writes=False)
    assert path == "plain: there was too little memory to try a fast path"
    assert "Taking the slower, plain path: there was too little memory" in caplog.text


LATENT = {"kv_lora_rank": 16, "q_lora_rank": 16, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8}
LATENT |= {"v_head_dim": 8, "head_dim": 8, "num_key_value_heads": 4}


def test_a_scale_that_comes_before_the_output_layer_is_not_applied_again(engines):
    _, chosen, _ = engines("minicpm3", **ARCHITECTURES["llama"] | LATENT)
    assert chosen.model.config.logits_scaling != 1
    assert isinstance(chosen, Packed) and chosen.head.scale == 1


@pytest.mark.parametrize(("kept_keys", "packed"), [(512, True), (8, False)])
def test_an_indexer_is_spared_only_while_it_would_keep_every_key(engines, kept_keys, packed):
    indexer = {"index_topk": kept_keys, "index_n_heads": 2, "index_head_dim": 16}
    plain, chosen, encoder = engines("deepseek_v32", **ARCHITECTURES["llama"] | LATENT | indexer)
    assert isinstance(chosen, Packed) == packed
    assert (chosen.model.model.layers[0].self_attn.indexer.forward is _first_key) == packed
    if packed:
        split = EncodedSplit(made_up_items(8), encoder, Ending(encoder, [], 8))
        found, expected = (values(split.evaluate(each)) for each in (chosen, plain))
        assert found == pytest.approx(expected, abs=1e-4)
