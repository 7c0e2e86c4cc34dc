"""What only a GPU can show. The other tests here use one too, where there is one."""

import pytest
import torch

from workers.protocol import machine
from workers.selfcheck.trials.gpu_paths import TRIALS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("name", TRIALS)
def test_each_path_that_only_a_gpu_takes_passes_its_trial(name, tmp_path):
    machine.make_repeatable()
    assert TRIALS[name](tmp_path), "a trial gives its figures, or raises"
