"""Ranks on gloo against one process. `benchmarks.splitting` does so for every architecture."""

import json
import os
import shutil
import time
from contextlib import suppress
from functools import cache
from operator import call
from unittest.mock import patch

import psutil
import pytest
import torch

from tests.support.split_models import ranks, work
from tests.support.stand_ins.awkward_to_split import DECODER, EXPERTS, MODELS, save_model
from workers.protocol import group
from workers.protocol.faults import require_recoverable
from workers.protocol.ranks import shards
from workers.protocol.switches import PATIENCE

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return cache(lambda name: save_model(name, tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="module")
def groups():
    with ranks(2) as two, ranks(4) as four:
        yield {2: two, 4: four}


alone = cache(work)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("count", [2, 4])
def test_ranks_give_the_numbers_and_texts_of_one_process(groups, model, count, name):
    expected, (first, *others) = alone(model(name)), groups[count](work, model(name))
    assert all(other == first for other in others)
    assert first.gap(expected) < 1e-4
    assert (first.texts, first.path) == (expected.texts, expected.path) and first.path != "plain"
    assert first.weights / expected.weights <= {2: 0.55, 4: 0.31}[count]
    assert ("expert parallel" in first.splitting) == (MODELS[name][1] is EXPERTS)
    by_heads = count <= (DECODER | MODELS[name][1])["num_attention_heads"]
    assert ("by its own plan" in first.splitting) == by_heads


@pytest.mark.parametrize(("name", "way"), [("experts in FP8", "recomputes"), ("biased", "plain")])
def test_they_still_do_with_checkpointing_and_on_the_plain_path(groups, model, name, way):
    found, expected = (run(work, model(name), **{way: True}) for run in (groups[2], call))
    assert found[0].gap(expected) < 1e-4 and found[0].texts == expected.texts


def test_in_bfloat16_they_agree_to_the_bit_and_with_one_process_to_its_rounding(groups, model):
    first, second = groups[2](work, model("dense"), "bfloat16")
    exact, rounded = alone(model("dense")), alone(model("dense"), "bfloat16")
    assert first == second and first.gap(exact) < 3 * rounded.gap(exact)


def with_torch_built_for_gpus(folder):
    with patch("torch._C._get_accelerator", lambda: torch.device("cuda")):
        return work(folder)


def test_shares_of_a_processor_work_where_torch_was_built_for_gpus(groups, model):
    assert groups[2](with_torch_built_for_gpus, model("dense"))[0].gap(alone(model("dense"))) < 1e-4


def without_the_sum_of_gradients(folder):
    with patch.object(shards.Inputs, "__call__", lambda _, whole: whole):
        return work(folder)


def with_shares_from_the_wrong_place(folder):
    """On the second rank alone."""
    ordinary = shards._make_ordinary

    def turned(module):
        ordinary(module)
        if isinstance(module, torch.nn.Linear) and len(module.weight) < module.out_features:
            module.weight.data = module.weight.roll(group.rank(), 0)

    with patch.object(shards, "_make_ordinary", turned):
        return work(folder)


@pytest.mark.parametrize(
    ("wrongly", "why"),
    [
        (without_the_sum_of_gradients, "its gradients differ"),
        (with_shares_from_the_wrong_place, "its log-probabilities differ"),
    ],
)
def test_a_way_of_splitting_that_is_silently_wrong_fails_its_proof(groups, model, wrongly, why):
    assert all(why in each for each in groups[2](wrongly, model("dense")))


def test_ranks_leave_a_model_without_a_plan_or_with_bad_files_to_one_process(
    groups, model, tiny, tmp_path
):
    assert groups[2](work, tiny("gpt2")) == ["transformers has no plan for splitting it"] * 2
    shutil.copytree(model("dense"), deeper := tmp_path / "deeper")
    config = json.loads((deeper / "config.json").read_text())
    (deeper / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    assert groups[2](work, deeper) == ["loading it in shares failed (ModelFault)"] * 2


def after(errors):
    try:
        try:
            raise errors[group.rank()]
        except Exception as error:
            require_recoverable(error)
    except Exception as error:
        return type(error)
    return "goes on"


@pytest.mark.parametrize(
    ("errors", "outcome"),
    [
        ([KeyError("same")] * 2, "goes on"),
        ([KeyError("one"), ValueError("another")], group.OutOfStep),
        ([MemoryError()] * 2, MemoryError),
        ([RuntimeError("[gloo/transport/tcp/pair.cc] Connection closed")] * 2, RuntimeError),
    ],
)
def test_ranks_get_over_only_an_error_of_the_model_that_all_have_met(groups, errors, outcome):
    assert groups[2](after, errors) == [outcome] * 2


def meet_late():
    with patch.dict(os.environ, {PATIENCE: "0.1"}), suppress(group.OutOfStep):
        time.sleep(1.5 * group.rank())
        return group.gather("Here.")


def test_no_rank_waits_long_for_one_that_stays_busy(groups):
    assert groups[2](meet_late) == [None, ["Here."] * 2]


def addresses():
    return {each.laddr.ip for each in psutil.Process().net_connections("inet")}


def test_ranks_listen_on_loopback_only(groups):
    assert all(found and found <= {"127.0.0.1", "::1"} for found in groups[2](addresses))
