"""Text tasks: bits per byte as the harness counts them, and the whole protocol on them."""

import math

import pytest

from benchmarks.support.usual_stack import UsualStack
from consortium.spec.grading import Scoring, grade
from consortium.spec.items import Item, write_snapshot
from consortium.spec.job import Job, JobData, Repeat
from consortium.spec.repetition import compare
from tests.support import harness
from tests.support.jobs import WORDS, founding_protocol, lay_out_job
from tests.support.stand_ins.tiny_models import small_model
from workers.protocol.encoding import Ending
from workers.protocol.fast.packed.engine import Packed
from workers.protocol.fast.proof import choose_engine
from workers.protocol.loading import load
from workers.protocol.plain import Plain
from workers.protocol.run import run_job
from workers.protocol.testing import EncodedSplit

BITS = Scoring(metric="bits_per_byte")
WINDOW = 48


def texts(count, start=0):
    words = (WORDS * 20 for _ in range(count))
    return [
        Item(prompt=" ".join(each[n : 10 + 9 * n]), whole=True)
        for n, each in enumerate(words, start)
    ]


def bits_of(folder, items, window=WINDOW):
    """On the plain path, on the packed one, and by the harness."""
    from lm_eval.api.instance import Instance

    model, encoder = load(folder, "float32")
    encoder.window = window
    split = EncodedSplit(items, encoder, Ending(encoder, (), 1))
    assert max(map(len, split.groups)) > 2
    found = [grade(BITS, items, split.evaluate(Plain(model))).metrics["bits_per_byte"]]
    engine, _ = choose_engine(model, encoder, longest=window, writes=False)
    assert isinstance(engine, Packed)
    found.append(grade(BITS, items, split.evaluate(engine)).metrics["bits_per_byte"])
    oracle = UsualStack(folder, founding_protocol(), model.device.type).harness
    oracle._max_length = window
    asked = [Instance("loglikelihood_rolling", {}, (item.prompt,), 0) for item in items]
    size = sum(len(item.prompt.encode()) for item in items)
    return found, -sum(oracle.loglikelihood_rolling(asked, True)) / size / math.log(2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"])
def test_bits_per_byte_are_the_harness_s_on_real_passages(name):
    passages = (row["passage"] for row in harness.tested_rows("boolq"))
    foreign = [text for text in passages if not text.isascii() and 400 < len(text) < 600]
    items = [Item(prompt=text, whole=True) for text in (*foreign[:2], "Short.")]
    ours, theirs = bits_of(small_model(name), items)
    assert ours == pytest.approx([theirs, theirs], abs=1e-4)


def test_a_tokenizer_that_adds_bos_has_it_read_once_and_never_predicted(tiny):
    _, encoder = load(tiny("llama", adds_bos=True), "float32")
    encoder.window, (item,) = 16, texts(1, start=8)
    bos, *tokens = encoder.encode(item.prompt)
    windows = encoder.windows(item)
    assert windows[0].tokens == [bos, *tokens[:16]]
    assert [token for each in windows for token in each.tokens[-each.scored :]] == tokens


@pytest.mark.slow
def test_a_text_that_a_tokenizer_cannot_spell_costs_eight_bits_a_byte(tmp_path):
    test = [Item(prompt="我们带上两件外套和一张地图，天还没亮就出发了。", whole=True)]
    workspace = lay_out_job(tmp_path, mode="direct", scoring=BITS, test=test)
    report = run_job(workspace, small_model("google/flan-t5-small"), lambda _: None)
    assert 8 < grade(BITS, test, report.direct).metrics["bits_per_byte"] < 8.5


def test_every_token_of_a_long_text_is_trained_on_once(tiny):
    _, encoder = load(tiny("llama"), "float32")
    (item,) = texts(1, start=8)
    passages = encoder.examples(item, 16)
    predicted = [token for each in passages for token in each.tokens[-each.scored :]]
    assert predicted == [*encoder.encode(item.prompt), encoder.eos]
    assert {len(each.tokens) for each in passages} == {16}


def test_a_text_task_is_learnt_and_a_repeat_tells_a_false_text_from_rounding(tiny, tmp_path):
    test, protocol = texts(5, start=2), founding_protocol(optimiser={"learning_rate": 0.01})
    workspace = lay_out_job(tmp_path, scoring=BITS, protocol=protocol, repeat=Repeat())
    splits = {"train": texts(9), "validation": texts(3), "questions": [i.question() for i in test]}
    data = {name: workspace.add_snapshot(write_snapshot(rows)) for name, rows in splits.items()}
    job = Job.model_validate_json(workspace.job.read_bytes())
    workspace.job.write_bytes(job.model_copy(update={"data": JobData(**data)}).to_bytes())
    report = run_job(workspace, tiny("llama", max_position_embeddings=32), lambda _: None)
    assert grade(BITS, test, report.trained).score > grade(BITS, test, report.direct).score

    def verdict(gain):
        (value,) = report.direct[0].loglikelihoods
        first = report.direct[0].model_copy(update={"loglikelihoods": (value + gain,)})
        claim = report.model_copy(update={"direct": (first, *report.direct[1:])})
        judged = {"scoring": BITS, "items": test, "tolerances": protocol.tolerances}
        return compare(claim, report, retrained=False, **judged).verdict

    assert list(map(verdict, (0, 1e-4, 1))) == ["identical", "within_tolerance", "different"]
