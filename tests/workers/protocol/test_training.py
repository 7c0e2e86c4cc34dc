import pytest
import safetensors.torch
import torch
from peft import get_peft_model_state_dict

from benchmarks.support.usual_stack import UsualStack
from consortium.spec.protocol import Schedule
from tests.support.jobs import founding_protocol, made_up_items
from workers.protocol.budget import batches
from workers.protocol.training import Training, checkpoint_steps, plan_steps
from workers.protocol.weights.adapter import Adapter

NO_DROPOUT = {"gpt2": {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}}
ITEMS = made_up_items(21)
STEPS = plan_steps(len(ITEMS), 8, epochs=2, seed=0)


def without_dropout(**optimiser):
    return founding_protocol(adapter={"dropout": 0}, optimiser={"learning_rate": 1e-3} | optimiser)


def train(engine, encoder, protocol):
    adapter = Adapter(engine.model, protocol.adapter, seed=0)
    training = Training(engine, adapter.parameters, protocol, len(STEPS), seed=0)
    examples = [encoder.example(item, 1024) for item in ITEMS]
    losses = [training.step(done, [examples[i] for i in step]) for done, step in enumerate(STEPS)]
    return losses, safetensors.torch.load(adapter.to_bytes()), training


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "path", "warmup"),
    [("gpt2", "packed", 0), ("llama", "packed", 0), ("llama", "plain", 2), ("gemma2", "packed", 0)],
)
def test_steps_match_trainer_with_peft_in_loss_and_weights(
    tiny, engines, architecture, path, warmup
):
    settings, protocol = NO_DROPOUT.get(architecture, {}), without_dropout(warmup_steps=warmup)
    plain, packed, encoder = engines(architecture, **settings)
    losses, weights, _ = train(packed if path == "packed" else plain, encoder, protocol)

    usual = UsualStack(tiny(architecture, **settings), protocol, plain.model.device.type)
    adapted = usual.add_adapter(seed=0)
    expected = usual.train([[ITEMS[index] for index in step] for step in STEPS])
    assert losses == pytest.approx(expected, abs=1e-5)
    theirs = get_peft_model_state_dict(adapted)
    torch.testing.assert_close(weights, theirs, atol=2e-5, rtol=0, check_device=False)
    assert all(weight.abs().max() > 1e-3 for weight in weights.values())


def short_of_memory(engine, fits):
    """Make the engine run out of memory, as a GPU would, on batches for which `fits` is false."""
    honest = engine.log_probabilities

    def log_probabilities(groups):
        if not fits(groups):
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return honest(groups)

    engine.log_probabilities = log_probabilities
    return engine


@pytest.mark.parametrize("recomputes", [False, True])
def test_lack_of_memory_splits_a_step_and_then_recomputes_without_changing_it(engines, recomputes):
    _, roomy, encoder = engines()
    _, cramped, _ = engines()
    if recomputes:
        short_of_memory(cramped, lambda _: cramped.model.is_activation_checkpointing)
    else:
        short_of_memory(cramped, lambda groups: len(groups) <= 3)
    losses, weights, training = train(cramped, encoder, without_dropout())
    expected_losses, expected_weights, undisturbed = train(roomy, encoder, without_dropout())
    assert recomputes or training.budget < undisturbed.budget
    assert cramped.model.is_activation_checkpointing == recomputes
    assert losses == pytest.approx(expected_losses, abs=1e-5)
    torch.testing.assert_close(weights, expected_weights, atol=2e-5, rtol=0)


def test_a_model_that_never_fits_ends_in_the_lack_of_memory(engines):
    _, engine, encoder = engines()
    with pytest.raises(torch.OutOfMemoryError):
        train(short_of_memory(engine, lambda _: False), encoder, without_dropout())


def test_adapters_are_float32_over_bfloat16_weights(engines):
    _, engine, encoder = engines("llama", "bfloat16")
    losses, weights, _ = train(
        engine, encoder, founding_protocol(optimiser={"learning_rate": 0.01})
    )
    assert {weight.dtype for weight in weights.values()} == {torch.float32}
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    ("architecture", "targets"),
    [("gpt2", ("c_attn",)), ("granite", ("q_proj", "v_proj")), ("mamba", ("in_proj",))],
)
def test_targets_are_pefts_defaults_or_else_the_stated_rule(engines, architecture, targets):
    plain, _, _ = engines(architecture)
    assert Adapter(plain.model, founding_protocol().adapter, seed=0).targets == targets


def test_every_epoch_takes_each_example_once_in_an_order_fixed_by_the_seed():
    assert [len(step) for step in STEPS] == [8, 8, 5, 8, 8, 5]
    first, second = ([index for step in half for index in step] for half in (STEPS[:3], STEPS[3:]))
    assert sorted(first) == sorted(second) == list(range(21))
    assert first != second
    assert plan_steps(21, 8, 2, seed=0) == STEPS != plan_steps(21, 8, 2, seed=1)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [(700, [140, 280, 420, 560, 700]), (12, [3, 5, 8, 10, 12]), (2, [1, 2])],
)
def test_checkpoints_are_spread_evenly_and_the_last_is_at_the_end(steps, expected):
    assert checkpoint_steps(steps, Schedule(epochs=1, checkpoints=5)) == expected


def test_a_batch_stays_within_the_budget_even_when_padded():
    assert batches([10, 60, 10, 500, 30, 30], budget=100) == [[3], [1], [4, 5, 0], [2]]


HYBRIDS = {
    "nemotron_h": (
        {"hybrid_override_pattern": "M-*-M", "mamba_num_heads": 4, "mamba_head_dim": 16}
        | {"n_groups": 1, "ssm_state_size": 8, "chunk_size": 16},
        {0, 2, 4},
        5,
    ),
    "recurrent_gemma": ({"num_hidden_layers": 3, "lru_width": 32}, {0, 1, 2}, 3),
}


@pytest.mark.parametrize("architecture", HYBRIDS)
def test_every_layer_that_mixes_tokens_learns(architecture):
    from consortium.spec.report import Layers
    from tests.support.stand_ins.tiny_models import tiny_tokenizer
    from workers.selfcheck.trials.models import random_model

    settings, mixing, total = HYBRIDS[architecture]
    sizes = {"hidden_size": 32, "intermediate_size": 32, "head_dim": 16}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2}
    model = random_model(architecture, tiny_tokenizer(), **sizes | settings)
    adapter = Adapter(model, founding_protocol().adapter, seed=0)
    model(torch.arange(5, 20)[None], use_cache=False).logits.square().sum().backward()
    moved = [n for n, each in model.named_parameters() if each.grad is not None and each.grad.any()]
    assert {int(name.split(".")[2]) for name in moved} == mixing
    assert adapter.layers == Layers(adapted=len(mixing), total=total)
