"""Real models on real rows, from the data file to the grade, against lm-evaluation-harness."""

import json
import os

import pytest

from benchmarks.support.usual_stack import UsualStack
from consortium.spec.grading import grade
from consortium.taskdata import fixtures, task_data
from consortium.taskdata.freezing import freeze
from tests.support import harness
from tests.support.jobs import founding_protocol
from tests.support.stand_ins.tiny_models import small_model
from tests.support.stand_ins.toy_tokenizers import FAMILIES, save_family_model
from workers.protocol.encoding import Ending
from workers.protocol.fast.packed.engine import Packed
from workers.protocol.fast.proof import choose_engine
from workers.protocol.loading import load
from workers.protocol.testing import EncodedSplit

pytestmark = pytest.mark.slow
ROWS = int(os.environ.get("CONSORTIUM_HARNESS_ROWS", "2"))
REAL = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M", "EleutherAI/pythia-70m-deduped"]
MODELS = [*REAL, "google/flan-t5-small", *FAMILIES]
PROTOCOL = founding_protocol(max_new_tokens=256 if ROWS > 2 else 24)


@pytest.fixture(scope="module", params=MODELS)
def sides(request, tmp_path_factory):
    name = request.param
    folder = (
        small_model(name) if "/" in name else save_family_model(tmp_path_factory.mktemp(name), name)
    )
    model, encoder = load(folder, "float32")
    engine, _ = choose_engine(model, encoder, longest=32, writes=True)
    assert isinstance(engine, Packed) != model.config.is_encoder_decoder
    return engine, encoder, UsualStack(folder, PROTOCOL, model.device.type).harness


@pytest.mark.parametrize("name", sorted(set(harness.HARNESS_TASKS) - {"arc_easy"}))
def test_outputs_and_grades_are_the_harnesss(sides, name, tmp_path):
    from lm_eval import evaluate

    engine, encoder, oracle = sides
    every = harness.tested_rows(name)
    rows = every[:: len(every) // ROWS][:ROWS]
    (tmp_path / "test.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    definition = fixtures.load_task(name)
    scoring = definition.scoring
    items = freeze(definition, task_data.from_folder(tmp_path), PROTOCOL, direct=True).test
    ending = Ending(encoder, scoring.stop, PROTOCOL.max_new_tokens)
    outputs = EncodedSplit([item.question() for item in items], encoder, ending).evaluate(engine)

    task = harness.harness_task(name, rows)
    if scoring.metric == "exact_match":
        task.config.generation_kwargs["max_gen_toks"] = PROTOCOL.max_new_tokens
    logged = evaluate(oracle, {name: task}, log_samples=True, bootstrap_iters=0)["samples"]
    (samples,) = logged.values()
    samples = [each for each in samples if each["filter"] == (scoring.answer_filter or "none")]
    # Pythia's logits run into the thousands, where float32 itself rounds by more than 1e-3.
    rounding = 2e-2 if engine.model.config.model_type == "gpt_neox" else 1e-3
    for output, sample in zip(outputs, samples, strict=True):
        if output.text is None:
            expected = [response[0][0] for response in sample["resps"]]
            assert output.loglikelihoods == pytest.approx(expected, abs=rounding)
        elif engine.model.config.is_encoder_decoder and len(output.tokens) == ending.most:
            # The harness lets a decoder go on for as many more tokens as its batch's prompts have.
            assert sample["resps"][0][0].startswith(output.text)
        elif engine.model.config.model_type != "llama" or "\ufffd" not in output.text:
            # Beside a byte that is no UTF-8, Llama's decoder discards sound bytes too.
            assert output.text == sample["resps"][0][0]
    expected = tuple(bool(sample[scoring.metric]) for sample in samples)
    assert grade(scoring, items, outputs).correct == expected
