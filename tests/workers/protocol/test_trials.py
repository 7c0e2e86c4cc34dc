"""The self-check's trials fail on the faults that they are there to find."""

import pytest
import torch

from consortium.spec.errors import Refusal
from consortium.spec.queue import DeviceSpec
from workers.protocol.fast.head import Head
from workers.protocol.fast.packed.engine import Packed
from workers.protocol.training import Training
from workers.selfcheck.agreement import TOLERANCE
from workers.selfcheck.trials import against_cpu, real_shapes
from workers.selfcheck.trials.shapes import REAL_SHAPES, TOY_SHAPES


def scores_wrongly(patch):
    """Only in bfloat16 itself, which the proof of the packed path never sees."""
    honest = Packed.read

    def read(self, *arguments):
        hidden = honest(self, *arguments)
        return hidden * 1.3 if hidden.dtype == torch.bfloat16 else hidden

    patch.setattr(Packed, "read", read)


def writes_wrongly(patch):
    patch.setattr(Head, "next_tokens", lambda _, hidden: torch.full((len(hidden),), 7))


def learns_nothing(patch):
    honest = Packed.log_probabilities
    patch.setattr(
        Packed, "log_probabilities", lambda *call: (found := honest(*call)) * 0 + found.detach()
    )


def forgets_its_optimiser(patch):
    patch.setattr(Training, "restore", lambda *_: None)


@pytest.mark.parametrize(
    ("fault", "precision", "cause"),
    [
        (scores_wrongly, "bfloat16", "scoring differs from the CPU's"),
        (writes_wrongly, "bfloat16", "writing differs from the CPU's"),
        (learns_nothing, "bfloat16", "training differs from the CPU's"),
        (forgets_its_optimiser, "float32", "resumed run"),
    ],
)
def test_a_faulty_device_is_found_out(fault, precision, cause, monkeypatch, tmp_path):
    fault(monkeypatch)
    with pytest.raises(Refusal, match=cause):
        against_cpu.trial("llama", precision, tmp_path)


@pytest.mark.parametrize("architecture", ["gpt_oss", "qwen3_5_text"])
def test_a_sound_device_passes_with_sinks_and_with_a_hybrid(architecture, tmp_path):
    """By a wide margin, since another device rounds otherwise."""
    figures = against_cpu.trial(architecture, "bfloat16", tmp_path)
    assert 0 < max(figures.values()) < TOLERANCE["bfloat16"] / 5


def test_a_toy_that_leaves_its_fast_path_is_found_out(monkeypatch, tmp_path):
    monkeypatch.setattr(Packed, "read", None)
    with pytest.raises(Refusal, match="It ran padded"):
        against_cpu.trial("llama", "float32", tmp_path)


@pytest.mark.slow
def test_a_shape_is_timed_unless_routing_would_never_send_it_here(monkeypatch, tmp_path):
    device = DeviceSpec(name="cpu", description="", memory_bytes=16 * 2**30)
    assert "skipped" in real_shapes.trial("Llama-3-8B", device, tmp_path)
    monkeypatch.setitem(REAL_SHAPES, "toy", ("llama", TOY_SHAPES["llama"]))
    figures = real_shapes.trial("toy", device, tmp_path)
    assert figures["tokens_a_step"] == pytest.approx(400, rel=0.1)
    assert figures["trained_tokens_a_second"] > 0 < figures["written_tokens_a_second"]
