"""What is particular to the padded path. `test_fast_paths` holds it to the model's own numbers."""

from contextlib import contextmanager

import pytest
import torch

from consortium.spec.items import Question
from tests.support.jobs import made_up_items
from workers.protocol.encoding import Ending, Passage
from workers.protocol.fast.proof import choose_engine
from workers.protocol.loading import load
from workers.protocol.plain import Plain
from workers.protocol.testing import EncodedSplit

HYBRID = "qwen3_5_text"


@contextmanager
def rows_through(linear):
    """How many tokens it multiplies in each pass."""
    rows, forward = [], linear.forward

    def counted(inputs):
        rows.append(inputs.shape[:-1].numel())
        return forward(inputs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linear, "forward", counted)
        yield rows


def first_linear(engine):
    return engine.model.model.layers[0].linear_attn.in_proj_qkv


def split_of(items, encoder):
    return EncodedSplit(items, encoder, Ending(encoder, [], 8))


def test_a_prompt_is_read_once_for_all_its_choices_and_padding_not_at_all(engines):
    _, padded, _ = engines(HYBRID)
    groups = [
        [Passage([*prompt, *choice], len(choice)) for choice in ([5], [6, 7], [8, 9, 10, 11])]
        for prompt in ([20] * 30, [21] * 12)
    ]
    with torch.no_grad(), rows_through(first_linear(padded)) as rows:
        padded.log_probabilities(groups)
    assert rows == [30 + 12, 2 * (1 + 3)]


def test_choices_of_one_token_take_one_pass(engines):
    _, padded, encoder = engines(HYBRID)
    questions = [Question(prompt=each.prompt, choices=("A", "B")) for each in made_up_items(6)]
    with rows_through(first_linear(padded)) as rows:
        split_of(questions, encoder).evaluate(padded)
    assert len(rows) == 1


def test_prompts_of_all_lengths_are_written_together_and_leave_when_they_end(engines):
    _, padded, encoder = engines(HYBRID)
    split = EncodedSplit(made_up_items(8, written=True), encoder, Ending(encoder, ["e", "A"], 24))
    with rows_through(first_linear(padded)) as rows:
        lengths = [len(output.tokens) for output in split.evaluate(padded)]
    assert len(set(lengths)) > 2
    assert rows[1:] == [sum(each > done for each in lengths) for done in range(1, max(lengths))]


def test_a_model_that_takes_in_its_padding_is_never_padded_on_the_left(tiny):
    def loaded():
        model, encoder = load(tiny("mamba"), "float32")
        model.base_model.register_forward_pre_hook(
            lambda _, args, kwargs: (args, kwargs | {"attention_mask": None}), with_kwargs=True
        )
        for layer in model.base_model.layers:
            layer.mixer.conv1d.bias.fill_(1)
        return model, encoder

    model, encoder = loaded()
    engine, path = choose_engine(model, encoder, longest=60, writes=True)
    assert path.startswith("padded")
    assert (engine.forks, engine.writes) == (False, False)
    split = split_of(made_up_items(4, written=True), encoder)
    assert split.evaluate(engine) == split.evaluate(Plain(loaded()[0]))


def test_padding_never_takes_a_model_past_its_window(tiny):
    """MPT's attention bias is no longer than its window."""
    folder = tiny(
        "mpt", d_model=32, n_layers=1, n_heads=4, max_seq_len=32, max_position_embeddings=32
    )
    model, encoder = load(folder, "float32")
    groups = [
        [Passage([*prompt, *[token] * more], more) for token in (5, 6)]
        for prompt, more in (([20] * 30, 2), ([21] * 2, 30))
    ]
    expected = Plain(model).log_probabilities(groups)
    engine, _ = choose_engine(model, encoder, longest=32, writes=False)
    assert engine.forks
    torch.testing.assert_close(engine.log_probabilities(groups), expected, atol=1e-4, rtol=0)
