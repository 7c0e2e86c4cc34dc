from functools import cache

import pytest

from tests.support.stand_ins.tiny_models import save_tiny_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny model, made once. Tests must not change it."""

    @cache
    def folder(architecture="llama", **settings):
        return save_tiny_model(tmp_path_factory.mktemp(architecture), architecture, **settings)

    return folder


@pytest.fixture
def engines(tiny):
    """The plain engine and the one that the proof chooses, each on its own copy of a model."""
    from workers.protocol.fast.proof import choose_engine
    from workers.protocol.loading import load
    from workers.protocol.plain import Plain

    def both(architecture="llama", precision="float32", **settings):
        folder = tiny(architecture, **settings)
        model, encoder = load(folder, precision)
        chosen, _ = choose_engine(model, encoder, longest=80, writes=True)
        return Plain(load(folder, precision)[0]), chosen, encoder

    return both
