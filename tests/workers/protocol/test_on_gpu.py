"""What only a GPU can show. The other tests here use one too, where there is one."""

import pytest
import torch

from consortium.spec.items import Item
from tests.support.jobs import founding_protocol, lay_out_job, made_up_items
from workers.protocol.adapter import Adapter
from workers.protocol.budget import release_memory
from workers.protocol.encoding import Ending
from workers.protocol.loading import load
from workers.protocol.packed.attention import Layer, RowAttention, has_variable_length
from workers.protocol.packed.engine import Packed
from workers.protocol.packed.proof import choose_engine
from workers.protocol.packed.rows import Row
from workers.protocol.run import run_job
from workers.protocol.testing import Paper

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

PROTOCOL = founding_protocol(precision="bfloat16", optimiser={"learning_rate": 0.003})
WIDE = {"hidden_size": 512, "intermediate_size": 8192, "num_hidden_layers": 16}
LONG = [
    Item(prompt=item.prompt * (600 // len(item.prompt)) * 5, choices=item.choices, label=item.label)
    for item in made_up_items(16)
]


def run(workspace, model):
    return run_job(workspace, model, lambda _: None)


@pytest.mark.parametrize("window", [None, 40])
def test_variable_length_attention_is_used_and_equals_attention_in_blocks(window):
    attention = RowAttention(Row([[[0] * length] for length in (300, 1, 77)], share=False))
    layer = Layer(scale=0.2, window=window)
    parts = [
        torch.randn(378, heads, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
        for heads in (8, 2, 2)
    ]
    assert has_variable_length(parts[0].device, torch.bfloat16, (64, 64), layer)
    found = attention.variable_length(*parts, layer)
    expected = attention.in_blocks(*(part.float() for part in parts), layer)
    pull = torch.randn_like(expected)
    ours, exact = (
        [out, *torch.autograd.grad((out * pull).sum(), parts)] for out in (found, expected)
    )
    for one, other in zip(ours, exact, strict=True):
        assert (one.float() - other.float()).norm() < 0.01 * other.float().norm()


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "gemma2", "mixtral", "lfm2"])
def test_a_bfloat16_run_repeats_itself_to_the_bit(tiny, tmp_path, architecture):
    reports = []
    for name in ("first", "second"):
        workspace = lay_out_job(tmp_path / name, protocol=PROTOCOL, train=LONG)
        reports.append(run(workspace, tiny(architecture)))
    first, second = (
        report.model_dump(exclude={"seconds", "peak_memory_bytes"}) for report in reports
    )
    assert first == second


@pytest.mark.parametrize(("gibibytes", "recomputes"), [(3.5, False), (1.1, True)])
def test_a_full_gpu_gets_smaller_batches_and_then_checkpointing(
    tiny, tmp_path, gibibytes, recomputes
):
    model = tiny("llama", initializer_range=0.02, **WIDE)
    protocol = founding_protocol(precision="bfloat16", adapter={"dropout": 0})
    roomy = run(lay_out_job(tmp_path / "roomy", protocol=protocol, train=LONG), model)
    release_memory()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(gibibytes * 2**30 / total)
    try:
        cramped = run(lay_out_job(tmp_path / "cramped", protocol=protocol, train=LONG), model)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    memory = cramped.environment.paths["memory"]
    assert memory != roomy.environment.paths["memory"]
    assert ("gradient checkpointing" in memory) == recomputes
    losses = [[point.loss for point in report.curve[1:]] for report in (cramped, roomy)]
    assert losses[0] == pytest.approx(losses[1], abs=0.01)


def test_a_model_spread_over_two_devices_scores_writes_and_learns_as_on_one(tiny, engines):
    """The CPU stands in for a second GPU: it computes its layers, and does not just store them."""
    from accelerate import dispatch_model

    _, whole, encoder = engines()
    model, _ = load(tiny(), "float32")
    first = dict.fromkeys(("model.embed_tokens", "model.rotary_emb", "model.layers.0"), "cpu")
    second = dict.fromkeys(("model.layers.1", "model.norm", "lm_head"), 0)
    dispatch_model(model.cpu(), first | second, main_device="cpu")
    spread, path = choose_engine(model, encoder, longest=80, writes=True)
    assert isinstance(spread, Packed), path

    paper = Paper(made_up_items(6, written=True), encoder, Ending(encoder, ["e"], 12))
    assert paper.sit(spread) == paper.sit(whole)
    groups, gradients = [[encoder.example(item, 1024)] for item in made_up_items(4)], []
    for engine in (whole, spread):
        adapter = Adapter(engine.model, PROTOCOL.adapter, seed=0)
        engine.log_probabilities(groups).mean().backward()
        gradients.append([weight.grad.cpu() for weight in adapter.parameters])
    torch.testing.assert_close(gradients[0], gradients[1], atol=1e-5, rtol=1e-3)
