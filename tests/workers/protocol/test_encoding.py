import pytest
from tokenizers import processors

from consortium.spec.items import Item, Question
from tests.support.stand_ins.tiny_models import tiny_tokenizer
from workers.protocol.encoding import Encoder, Ending
from workers.protocol.faults import ModelFault

LONG = "red green blue " * 40


def encoder_of(window=1024, **options):
    return Encoder(tiny_tokenizer(**options), window, embeddings=400)


def scored_text(encoder, passage):
    return encoder.tokenizer.decode(passage.tokens[-passage.scored :])


def test_an_example_is_prompt_answer_and_eos_with_every_token_after_the_first_predicted():
    encoder = encoder_of()
    example = encoder.example(Item(prompt="Q:", choices=("no", "yes"), label=1), most=1024)
    assert encoder.tokenizer.pad_token is None
    assert encoder.tokenizer.decode(example.tokens) == "Q: yes<|endoftext|>"
    assert example.scored == len(example.tokens) - 1


@pytest.mark.parametrize("prompt", ["Q:", LONG, "<s>Q:", "", " "])
def test_a_tokenizer_that_adds_bos_gives_exactly_one_even_after_truncation(prompt):
    encoder = encoder_of(window=24, adds_bos=True)
    item = Item(prompt=prompt, choices=("yes", "no"), label=0)
    bos = encoder.tokenizer.bos_token_id
    for passage in (*encoder.choices(item), encoder.example(item, 1024), encoder.prompt(item, 8)):
        assert passage.tokens[0] == bos
        assert passage.tokens.count(bos) == 1


def test_a_tokenizer_that_appends_eos_puts_none_between_prompt_and_answer():
    tokenizer = tiny_tokenizer()
    template = processors.TemplateProcessing("$A <|endoftext|>", None, [("<|endoftext|>", 0)])
    tokenizer.backend_tokenizer.post_processor = template
    (passage,) = Encoder(tokenizer, 1024, embeddings=400).choices(
        Question(prompt="Q:", choices=("yes",))
    )
    assert tokenizer.decode(passage.tokens) == "Q: yes"


@pytest.mark.parametrize(
    ("prompt", "choice", "scored"),
    [("Answer: ", "yes", "  yes"), ("", "yes", " yes"), ("\n", "yes", "\n yes"), ("Q:", "", " ")],
)
def test_spaces_that_end_a_prompt_go_to_the_answer_and_something_precedes_it(
    prompt, choice, scored
):
    encoder = encoder_of()
    (passage,) = encoder.choices(Question(prompt=prompt, choices=(choice,)))
    assert scored_text(encoder, passage) == scored
    assert len(passage.tokens) > passage.scored >= 1


def test_an_answer_swallowed_by_a_token_that_spans_the_join_is_still_scored():
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens([": yes"])
    encoder = Encoder(tokenizer, 1024, embeddings=400)
    (passage,) = encoder.choices(Question(prompt="Answer:", choices=("yes",)))
    assert scored_text(encoder, passage) == " yes"


def test_an_item_longer_than_the_window_keeps_its_answer_whole():
    encoder = encoder_of(window=16)
    item = Item(prompt=LONG + "Answer:", choices=("one two three",), label=0)
    (passage,) = encoder.choices(item)
    example = encoder.example(item, most=12)
    assert (len(passage.tokens), scored_text(encoder, passage)) == (17, " one two three")
    assert encoder.tokenizer.decode(example.tokens).endswith(": one two three<|endoftext|>")
    assert len(example.tokens) == 12
    assert passage.truncated and example.truncated


def test_an_answer_longer_than_the_window_is_never_scored_in_part():
    with pytest.raises(ModelFault, match="does not fit the model's window of 16"):
        encoder_of(window=16).choices(Question(prompt="Q:", choices=(LONG,)))


@pytest.mark.parametrize(
    ("stream", "text"),
    [(" four\nQuestion: five", " four\n"), (" né✓ed on", " né"), (" two<|endoftext|> on", " two")],
)
def test_writing_ends_at_a_stop_string_of_any_number_of_tokens_or_at_eos(stream, text):
    encoder = encoder_of()
    ending, tokens = Ending(encoder, ["Question:", "✓"], 256), encoder.encode(stream)
    end = next(end for end in range(1, len(tokens)) if ending.reached(tokens[:end]))
    assert ending.text(tokens[:end]) == text


def test_a_window_too_small_for_the_longest_answer_is_shared_with_the_prompt():
    encoder = encoder_of(window=64)
    ending = Ending(encoder, [], 256)
    assert ending.most == len(encoder.prompt(Question(prompt=LONG), ending.most).tokens) == 32


def test_a_space_that_ends_a_prompt_for_writing_is_the_one_before_the_answer():
    encoder = encoder_of()
    spaced, bare = (Item(prompt=prompt, answers=("yes",)) for prompt in ("Q: ", "Q:"))
    assert encoder.prompt(spaced, 8) == encoder.prompt(bare, 8)
    assert encoder.example(spaced, 64) == encoder.example(bare, 64)


def test_an_answer_that_a_token_at_the_join_swallows_in_part_is_scored_whole():
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens([": one"])
    encoder = Encoder(tokenizer, 1024, embeddings=400)
    (passage,) = encoder.choices(Question(prompt="Answer:", choices=("one two three",)))
    assert (scored_text(encoder, passage), passage.unspelled) == (" one two three", 0)
