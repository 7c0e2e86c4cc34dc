import pytest

from tests.support import factories as make
from tests.support.launches import TOKEN, prove


@pytest.fixture
def vendor(db, hub, settings):
    """It has proved the namespace `acme`, and the consortium's Hub account has a token."""
    settings.HUB_TOKEN = TOKEN
    delegate = make.make_delegate(kind="vendor", name="Acme")
    prove(hub, delegate, "acme")
    return delegate


@pytest.fixture
def suite(db):
    make.set_bylaws(retest_share=0, retrain_share=0)
    return make.make_suite("1.0", [make.make_task(name, test=100) for name in ("one", "two")])
