import pytest

from consortium.governance import pilots
from tests.support.factories import make_delegate, make_model, make_suite, make_task
from tests.support.voting import Assembly, movable_clock


@pytest.fixture
def clock():
    with movable_clock() as clock:
        yield clock


@pytest.fixture
def assembly(db, clock):
    return Assembly([make_delegate(), make_delegate(), make_delegate(chair=True)], clock)


@pytest.fixture
def suite(db):
    pilots.set_panel([make_model("acme/panellist")])
    return make_suite("1.0", [make_task("first", test=8), make_task("second", test=8)])
