import pytest

from tests.support.reviews import Review


@pytest.fixture
def review(db):
    return Review()
