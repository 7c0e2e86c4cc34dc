"""Checkpoints in FP8 and MXFP4 against twins whose weights were expanded by arithmetic."""

import pytest

from tests.support.jobs import founding_protocol, lay_out_job
from tests.support.stand_ins.quantised_models import FORMATS, blocks, in_fp8, stored_and_twin
from workers.protocol.faults import ModelFault
from workers.protocol.loading import load
from workers.protocol.run import run_job


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("layout", FORMATS)
def test_a_checkpoint_trains_and_scores_as_its_expanded_twin(tmp_path, layout, precision):
    small, twin = stored_and_twin(tmp_path, *FORMATS[layout])
    protocol = founding_protocol(precision=precision, optimiser={"learning_rate": 0.01})
    jobs = (lay_out_job(tmp_path / n, protocol=protocol, schedule="one_epoch") for n in "ab")
    ours, theirs = (run_job(j, m, lambda _: None) for j, m in zip(jobs, (small, twin), strict=True))
    assert (ours.direct, ours.curve, ours.trained) == (theirs.direct, theirs.curve, theirs.trained)


@pytest.mark.parametrize(
    ("convert", "settings", "cause"),
    [
        (in_fp8((16, 16), "factors"), blocks(16), "needs one set of scales"),
        (in_fp8((16, 16)), blocks(8), "neither as a whole, by rows, nor in"),
        (in_fp8((16, 16)), None, r"no place for .*weight_scale_inv"),
    ],
    ids=["an unknown name", "other blocks than stated", "no word of FP8"],
)
def test_scales_that_cannot_be_applied_are_a_refusal(tmp_path, convert, settings, cause):
    small, _ = stored_and_twin(tmp_path, "llama", {}, convert, settings)
    with pytest.raises(ModelFault, match=cause):
        load(small, "float32")
