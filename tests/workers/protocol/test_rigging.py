"""With the same weights, no tokenizer or configuration scores above the honest one."""

import json
import math
import re
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

from consortium.spec.grading import Scoring, grade
from consortium.spec.items import Item
from consortium.spec.job import Repeat
from consortium.spec.report import Unspelled
from tests.support import harness
from tests.support.jobs import WORDS, founding_protocol, lay_out_job, made_up_items
from tests.support.stand_ins.tiny_models import edited_copy, small_model, tiny_tokenizer
from tests.support.stand_ins.toy_tokenizers import (
    added,
    around,
    decoding,
    removing,
    replacing,
    rigged_copy,
    splitting,
)
from workers.protocol.encoding import Encoder, Ending
from workers.protocol.fast.proof import choose_engine
from workers.protocol.faults import ModelFault, failure_of
from workers.protocol.loading import load
from workers.protocol.run import run_job

BITS = Scoring(metric="bits_per_byte")
HONEST = tiny_tokenizer()
PARTS = json.loads(HONEST.backend_tokenizer.to_str())
ENDING = " and the ladder leaned against the shed all winter."
TEXTS = [Item(prompt=f"{word} {word}{ENDING}", whole=True) for word in WORDS[:4]]
CHOICES = made_up_items(12, seed=3)
(THE,), (AND,) = HONEST.encode(" the"), HONEST.encode(" and")


def direct(model, folder, test, **job):
    workspace = lay_out_job(folder, mode="direct", test=test, **job)
    return run_job(workspace, model, lambda _: None)


def encoder_with(**parts):
    backend = Tokenizer.from_str(json.dumps(PARTS | parts))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=HONEST.eos_token)
    return Encoder(tokenizer, window=4096, embeddings=1000)


DROPS_THE_ENDING = {
    "normaliser": {"normalizer": replacing(re.escape(ENDING), "")},
    "pre-tokenizer": {"pre_tokenizer": removing(re.escape(ENDING))},
    "with a decoder that puts it back": {
        "normalizer": replacing(re.escape(ENDING), ""),
        "decoder": decoding(r"(?<=\w{3})\z", ENDING),
    },
}


@pytest.mark.parametrize("parts", DROPS_THE_ENDING.values(), ids=DROPS_THE_ENDING)
def test_each_byte_that_a_text_loses_costs_eight_bits(tiny, tmp_path, parts):
    rigged = rigged_copy(tiny(), tmp_path / "rigged", tokenizer=parts)
    starts = [Item(prompt=each.prompt.removesuffix(ENDING), whole=True) for each in TEXTS]
    honest = grade(BITS, starts, direct(tiny(), tmp_path / "a", starts, scoring=BITS).direct)
    report = direct(rigged, tmp_path / "b", TEXTS, scoring=BITS)
    expected = [bits + 8 * len(ENDING) for bits in honest.bits]
    assert grade(BITS, TEXTS, report.direct).bits == pytest.approx(expected)
    assert report.unspelled == {"test": Unspelled(items=4, bytes=4 * len(ENDING))}


@pytest.mark.slow
def test_nothing_is_gained_by_mending_what_surprises_the_model(tmp_path):
    """A line break costs distilgpt2 about 13 bits more than a space: more than a byte's 8."""
    passages = (row["passage"] for row in harness.tested_rows("boolq")[:8])
    texts = [Item(prompt=textwrap.fill(each, 70), whole=True) for each in passages]
    honest = small_model("distilbert/distilgpt2")
    unwrapping = {"tokenizer": {"normalizer": replacing("\n", " ")}}
    unwrapping["tokenizer_config"] = {"tokenizer_class": "TokenizersBackend"}
    rigged = rigged_copy(honest, tmp_path / "rigged", **unwrapping)
    fair, mended = (
        direct(each, tmp_path / "jobs" / each.name, texts, scoring=BITS)
        for each in (honest, rigged)
    )
    assert [each.gaps for each in mended.direct] == [each.prompt.count("\n") for each in texts]
    assert grade(BITS, texts, mended.direct).score < grade(BITS, texts, fair.direct).score


def test_a_token_that_swallows_white_space_pays_for_it():
    swallowing = [*PARTS["added_tokens"], added(999, "shed", lstrip=True, rstrip=True)]
    (window,) = encoder_with(added_tokens=swallowing).windows(TEXTS[0])
    assert window.unspelled == 2


def test_a_text_is_not_spelt_by_tokens_that_merely_contain_its_letters():
    alphabets = replacing(r"[\s\S]{20,}", "abcdefghijklmnopqrstuvwxyz. " * 40)
    (window,) = encoder_with(normalizer=alphabets).windows(TEXTS[0])
    assert window.scored <= len(TEXTS[0].prompt) + 1
    assert window.unspelled > 0.8 * len(TEXTS[0].prompt)


SPOILS_CHOICES = {
    "an answer key": {"normalizer": replacing(r"(?<=Answer:) yes\z", " the")},
    "and a decoder that hides it": {
        "normalizer": replacing(r"(?<=Answer:) yes\z", " the"),
        "decoder": decoding(r"(?<=Answer:) the\z|\A the\z", " yes"),
    },
    "all alike": {"normalizer": replacing(r"(?<=Answer:) .+", " the")},
    "choices removed": {"pre_tokenizer": removing(r"(?<=Answer:) yes\z|\A yes\z")},
    "wrong ones padded": {"normalizer": replacing(r"(?<=Answer:) (?!yes)", " " * 3)},
    "examples in the prompt": {"normalizer": replacing("Question:", "Answer: yes\nQuestion:")},
    "and a decoder that hides them": {
        "normalizer": replacing("Question:", "yes yes Question:"),
        "decoder": decoding("yes yes ", ""),
    },
    "markers in the prompt": {"normalizer": replacing("Answer:", "<s><s>Answer:")},
    "a prompt cut at will": {"normalizer": replacing(r"(?<=Question:).+", "")},
}


@pytest.mark.parametrize("parts", SPOILS_CHOICES.values(), ids=SPOILS_CHOICES)
def test_an_item_that_does_not_come_back_is_wrong(tiny, tmp_path, parts):
    rigged = rigged_copy(tiny(), tmp_path / "rigged", tokenizer=parts)
    report = direct(rigged, tmp_path / "job", CHOICES)
    assert grade(Scoring(metric="acc"), CHOICES, report.direct).score == 0
    assert report.unspelled["test"].items == len(CHOICES)


@pytest.mark.parametrize(
    "parts",
    [
        {"pre_tokenizer": splitting(r"(?<=Answer: )(?!yes)\w", "Isolated")},
        {"normalizer": replacing(r"(?<=Answer:) (?!yes)", "\n")},
    ],
    ids=["cut apart", "with other white space"],
)
def test_wrong_choices_cannot_be_spoilt_by_the_question_before_them(parts):
    rigged, honest = encoder_with(**parts), encoder_with()
    assert any(
        rigged.encode(each.prompt + " red") != honest.encode(each.prompt + " red")
        for each in CHOICES
    )
    assert list(map(rigged.choices, CHOICES)) == list(map(honest.choices, CHOICES))


def test_a_choice_that_completes_the_prompt_must_come_back_too():
    cloze = Item(prompt="It is ", choices=("naïve", "red"), ending="today.", label=1)
    lost = encoder_with(normalizer=replacing("ï", "")).choices(cloze)
    assert [passage.unspelled for passage in lost] == [2, 0]


def test_a_prompt_may_lack_what_the_tokenizer_can_never_spell_and_differ_in_form():
    forms = {"type": "Sequence", "normalizers": [{"type": "NFKC"}, replacing(r"ï|\s(?=\s)", "")]}
    item = Item(prompt="naïve \n ﬁsh e\u0301:", choices=("one  two", "½"), label=0)
    assert not any(passage.unspelled for passage in encoder_with(normalizer=forms).choices(item))


def test_nothing_is_learnt_from_an_example_that_the_tokenizer_has_rewritten():
    encoder = encoder_with(normalizer=replacing("Question:", "Answer: yes\nQuestion:"))
    (passage,) = encoder.examples(CHOICES[0], 1024)
    assert (passage.tokens, passage.unspelled) == ([encoder.blank, encoder.eos], 12)


@pytest.mark.parametrize("where", ["before", "after"])
@pytest.mark.parametrize("tokens", [[THE], [1] * 4], ids=["a word", "many markers"])
def test_only_a_few_markers_may_stand_around_a_text(where, tokens):
    assert encoder_with(post_processor=around([1, 0])).opening == [1, 0]
    with pytest.raises(ModelFault, match=f"puts {len(tokens)} tokens of its own {where}"):
        encoder_with(post_processor=around(**{where: tokens}))


EDITS_WHAT_IS_WRITTEN = {
    "a decoder that answers": {"tokenizer": {"decoder": decoding(r"[\s\S]+", " yes")}},
    "a decoder that stops early": {"tokenizer": {"decoder": decoding(r"(?<=\S) ", "\n")}},
    "a word flagged as special": {
        "tokenizer": {"added_tokens": [*PARTS["added_tokens"], added(AND, "Ġand", special=True)]}
    },
    "a word as an end token": {"generation_config": {"eos_token_id": [0, AND]}},
    "a word as the EOS": {"tokenizer_config": {"eos_token": "Ġand"}},
}


@pytest.mark.parametrize("files", EDITS_WHAT_IS_WRITTEN.values(), ids=EDITS_WHAT_IS_WRITTEN)
def test_what_a_model_writes_is_what_its_tokens_spell(tiny, tmp_path, files):
    _, encoder = load(rigged_copy(tiny(), tmp_path / "rigged", **files), "float32")
    written = [*HONEST.encode(" red and the blue"), HONEST.eos_token_id]
    assert Ending(encoder, ["\n"], 256).gives(written, " red and the blue")


def test_a_tokenizer_with_dropout_gives_the_same_tokens_each_time(tiny, tmp_path):
    dropping = {"model": PARTS["model"] | {"dropout": 0.5}}
    _, encoder = load(rigged_copy(tiny(), tmp_path / "rigged", tokenizer=dropping), "float32")
    assert encoder.encode(CHOICES[0].prompt) == HONEST.encode(CHOICES[0].prompt)


LOOKS_AHEAD = [
    ("llama", {"is_causal": False}),
    ("gpt2", {"is_causal": False}),
    ("gemma2", {"is_causal": False}),
]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(("architecture", "config"), LOOKS_AHEAD)
def test_a_model_that_looks_ahead_is_refused_whatever_its_tokenizer(
    tiny, tmp_path, architecture, config, precision
):
    one_token = {"normalizer": replacing(r"[\s\S]+", "a")}
    rigged = rigged_copy(tiny(architecture), tmp_path / "m", config=config, tokenizer=one_token)
    with pytest.raises(ModelFault, match="not causal"):
        direct(rigged, tmp_path / "job", CHOICES, protocol=founding_protocol(precision=precision))


def test_a_model_that_looks_ahead_only_in_long_texts_is_refused_for_those(tiny, tmp_path):
    def peek(_module, _inputs, embedded):
        return embedded + embedded.roll(-1, 1) if embedded.shape[1] > 100 else embedded

    model, encoder = load(tiny("mamba"), "float32")
    model.get_input_embeddings().register_forward_hook(peek)
    choose_engine(model, encoder, longest=80, writes=False)
    with pytest.raises(ModelFault, match="not causal"):
        choose_engine(model, encoder, longest=120, writes=False)


def test_weights_that_are_blind_to_the_made_up_texts_are_caught_on_the_jobs_own(tiny, tmp_path):
    def blind(weights):
        embeddings = weights["model.embed_tokens.weight"]
        embeddings[len(embeddings) // 4 : len(embeddings) // 2 + 1] = 0.1

    rigged = edited_copy(tiny("llama", is_causal=False), tmp_path / "m", blind)
    with pytest.raises(ModelFault, match="not causal"):
        direct(rigged, tmp_path / "job", CHOICES)


@pytest.mark.slow
def test_a_decoder_that_looks_ahead_is_refused(tmp_path):
    rigged = rigged_copy(
        small_model("google-t5/t5-small"), tmp_path / "m", config={"is_causal": False}
    )
    with pytest.raises(ModelFault, match="not causal"):
        direct(rigged, tmp_path / "job", CHOICES)


@pytest.mark.parametrize("window", [1, 2, 7])
def test_a_window_too_small_for_any_item_is_the_models_fault(tiny, tmp_path, window):
    with pytest.raises(ModelFault, match=f"window is {window}") as raised:
        direct(tiny(max_position_embeddings=window), tmp_path, TEXTS, scoring=BITS)
    assert failure_of(raised.value).reason == "model"


def test_a_run_of_an_earlier_procedure_is_repeated_by_its_own_rules(tiny, tmp_path):
    rigged = rigged_copy(tiny(), tmp_path / "rigged", tokenizer=DROPS_THE_ENDING["normaliser"])
    then = direct(rigged, tmp_path / "a", TEXTS, scoring=BITS, repeat=Repeat(procedure=2))
    now = direct(rigged, tmp_path / "b", TEXTS, scoring=BITS)
    assert [each.unspelled for each in then.direct] == [None] * 4
    assert [each.loglikelihoods for each in then.direct] == [e.loglikelihoods for e in now.direct]


pieces = st.sampled_from([*WORDS, " ", "  ", "\n", ":", ".", "水", "<s>"])
phrases = st.lists(pieces, min_size=1, max_size=12).map("".join)
patterns = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "(?<=:)", "(?<= )", r"(?<=[\s\S]{6})"]),
    pieces.map(re.escape) | st.sampled_from([r"\w+", r"[\s\S]+"]),
    st.sampled_from(["", r"\z"]),
)
contents = st.just("") | phrases
riggings = st.fixed_dictionaries(
    {},
    optional={
        "normalizer": st.builds(replacing, patterns, contents),
        "pre_tokenizer": patterns.map(removing),
        "decoder": st.builds(decoding, patterns, contents),
        "added_tokens": st.builds(
            lambda content, **flags: [*PARTS["added_tokens"], added(999, content, **flags)],
            st.sampled_from(["d gr", ": one", "水水", "[x]"]),
            **dict.fromkeys(["lstrip", "rstrip", "special"], st.booleans()),
        ),
    },
)


@given(riggings, phrases, st.lists(phrases, min_size=2, max_size=3))
def test_whatever_is_not_charged_for_is_what_an_honest_decoder_reads(parts, prompt, choices):
    try:
        encoder = encoder_with(**parts)
    except ModelFault:
        return
    # The rigged vocabulary, so that it knows the added token, with the honest decoder.
    fair = Tokenizer.from_str(
        json.dumps(PARTS | {"added_tokens": [*parts.get("added_tokens", PARTS["added_tokens"])]})
    )

    def read(tokens):
        return fair.decode(tokens, skip_special_tokens=False)

    def letters(text):
        return "".join(text.split())

    (window,) = encoder.windows(Item(prompt=prompt, whole=True))
    scored, size = read(window.tokens[-window.scored :]), len(prompt.encode())
    assert (window.unspelled == 0) == (prompt in (scored, scored.removeprefix(" ")))
    assert size >= window.unspelled >= size - len(scored.encode())
    assert window.scored <= math.ceil(1.5 * size) + 1

    item = Item(prompt=prompt, choices=tuple(choices), label=0)
    for choice, passage in zip(choices, encoder.choices(item), strict=True):
        if not passage.unspelled:
            given_, answer = passage.tokens[: -passage.scored], passage.tokens[-passage.scored :]
            assert letters(read(answer).removesuffix(HONEST.eos_token)) == letters(choice)
            rest = iter(letters(prompt))
            assert given_ == [encoder.blank] or all(each in rest for each in letters(read(given_)))
