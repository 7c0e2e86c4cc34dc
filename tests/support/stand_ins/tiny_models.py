"""Real architectures at a toy size, with seeded random weights. And a few small real ones."""

import shutil
from pathlib import Path

import httpx2
import pytest

from tests.support.environment import absent, require_slow
from workers.selfcheck.trials.shapes import TOY_SHAPES

ARCHITECTURES = TOY_SHAPES


def small_model(hub_id):
    """The folder of a real model's main branch. File by file, as a mirror may list no commit."""
    from huggingface_hub import HfApi, errors, hf_hub_download

    from workers.evaluation.model_source import PATTERNS

    require_slow(f"downloads {hub_id}")
    try:
        held = {file.rfilename for file in HfApi().model_info(hub_id, revision="main").siblings}
        paths = [hf_hub_download(hub_id, file) for file in PATTERNS if file in held]
    except (httpx2.HTTPError, OSError) as error:
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (403, 404):
            pytest.skip(f"this Hub does not serve {hub_id}")
        absent(f"{hub_id} cannot be fetched: {error}")
    return Path(paths[0]).parent


def tiny_tokenizer(*, adds_bos=False):
    from workers.selfcheck.trials.models import toy_tokenizer

    return toy_tokenizer(adds_bos=adds_bos)


def save_tiny_model(folder, architecture="gpt2", **settings):
    from workers.selfcheck.trials.models import save_random_model

    sizes = ARCHITECTURES.get(architecture, {})
    return save_random_model(Path(folder), architecture, **sizes | settings)


def edited_copy(folder, target, change):
    """A copy of a model, with `change` applied to its dictionary of weights."""
    import safetensors.torch

    shutil.copytree(folder, target)
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    change(weights)
    safetensors.torch.save_file(weights, target / "model.safetensors", {"format": "pt"})
    return target
