import pytest

from consortium.governance import pilots
from tests.support.factories import make_model, make_suite, make_task


@pytest.fixture
def suite(db):
    pilots.set_panel([make_model("acme/panellist")])
    return make_suite("1.0", [make_task("first", test=8), make_task("second", test=8)])
