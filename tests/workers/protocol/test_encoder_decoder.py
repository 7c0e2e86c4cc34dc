import json
import os
import shutil

import pytest
import safetensors.torch
import torch
from peft import get_peft_model_state_dict

from benchmarks.support.usual_stack import UsualStack
from consortium.spec.items import Item
from tests.support.jobs import founding_protocol, made_up_items
from tests.support.stand_ins.tiny_models import small_model
from workers.protocol.encoder_decoder import EncoderDecoder
from workers.protocol.loading import load
from workers.protocol.training import Training
from workers.protocol.weights.adapter import Adapter

pytestmark = pytest.mark.slow
MODEL = "google/flan-t5-small"


def test_flan_t5_trains_as_under_trainer_with_peft(tmp_path):
    folder = shutil.copytree(small_model(MODEL), tmp_path / "model", copy_function=os.symlink)
    config = json.loads((folder / "config.json").read_text()) | {"dropout_rate": 0}
    (folder / "config.json").unlink()
    (folder / "config.json").write_text(json.dumps(config))
    protocol = founding_protocol(adapter={"dropout": 0}, optimiser={"learning_rate": 1e-4})
    steps = [made_up_items(4, seed=seed, written=seed == 1) for seed in range(3)]

    model, encoder = load(folder, "float32")
    adapter = Adapter(model, protocol.adapter, seed=0)
    training = Training(EncoderDecoder(model), adapter.parameters, protocol, len(steps), seed=0)
    encoded = [[encoder.example(item, 1024) for item in items] for items in steps]
    losses = [training.step(done, examples) for done, examples in enumerate(encoded)]

    usual = UsualStack(folder, protocol, model.device.type)
    adapted = usual.add_adapter(seed=0)
    assert losses == pytest.approx(usual.train(steps), abs=1e-4)
    ours, theirs = safetensors.torch.load(adapter.to_bytes()), get_peft_model_state_dict(adapted)
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=0, check_device=False)
    assert adapter.targets == ("q", "v")


def test_a_long_prompt_loses_its_start_and_only_the_answer_is_predicted():
    _, encoder = load(small_model(MODEL), "float32")
    passage = encoder.example(Item(prompt="one " * 600 + "two", answers=("yes",)), 1024)
    read, predicted = passage.tokens[: -passage.scored], passage.tokens[-passage.scored :]
    assert passage.truncated and len(read) == encoder.window == 512
    assert encoder.tokenizer.decode(read).endswith("one two</s>")
    assert encoder.tokenizer.decode(predicted) == "yes</s>"


def test_a_choice_longer_than_the_window_costs_its_item_and_not_the_run():
    _, encoder = load(small_model(MODEL), "float32")
    item = Item(prompt="Which?", choices=("one " * 600 + "two", "three"), label=0)
    long, short = encoder.choices(item)
    assert (long.scored, long.unspelled > 0, short.unspelled) == (encoder.window, True, 0)
    assert encoder.as_earlier().choices(item)[0].unspelled == 0
