import numpy as np
import pytest

from consortium.previews import progress
from tests.support.factories import make_delegate, model_files


@pytest.fixture
def vendor(db):
    return make_delegate(kind="vendor")


@pytest.fixture
def repository(hub):
    return hub.add_model("acme/tiny", model_files())


@pytest.fixture
def seeded_draws(monkeypatch):
    """A 95% interval misses one fresh draw in twenty, which a test of values cannot afford."""
    rng = np.random.default_rng(0)
    monkeypatch.setattr(progress, "default_rng", lambda: rng)
