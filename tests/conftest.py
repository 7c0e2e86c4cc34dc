import gc
import itertools
import os
import shutil

import pytest
from django.core.cache import caches
from django.db.backends.base.operations import BaseDatabaseOperations
from hypothesis import HealthCheck, settings

from consortium.core import triggers
from tests.support.environment import absent, running_test
from tests.support.stand_ins.hub import stand_in_hub

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def permanent_rows_can_be_flushed():
    """Django empties the tables after a transactional test, then makes the triggers again."""
    flush = BaseDatabaseOperations.execute_sql_flush

    def flush_without_triggers(self, statements):
        triggers.drop_triggers(self.connection.alias)
        flush(self, statements)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BaseDatabaseOperations, "execute_sql_flush", flush_without_triggers)
        yield


@pytest.fixture(autouse=True)
def empty_caches():
    for cache in caches.all():
        cache.clear()


@pytest.fixture(autouse=True)
def same_names_in_any_order(monkeypatch):
    """The factories' names seed their made-up answers, which must not depend on earlier tests."""
    # Lower numbers are left to the fixtures that outlive a test.
    monkeypatch.setattr("tests.support.factories._numbers", itertools.count(1000))


@pytest.fixture
def files(settings, tmp_path):
    """The folder of a storage that no other test has written to."""
    disk = settings.STORAGES["default"] | {"OPTIONS": {"location": tmp_path / "files"}}
    settings.STORAGES = settings.STORAGES | {"default": disk}
    return tmp_path / "files"


@pytest.fixture
def hub(settings):
    """A stand-in Hub that this process's intake asks."""
    with stand_in_hub() as server:
        settings.HUB_ENDPOINT = server.url
        yield server


@pytest.fixture
def clock():
    from tests.support.voting import movable_clock

    with movable_clock() as clock:
        yield clock


@pytest.fixture
def assembly(db, clock):
    from tests.support.factories import make_delegate
    from tests.support.voting import Assembly

    return Assembly([make_delegate(), make_delegate(), make_delegate(chair=True)], clock)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None) or absent("no Chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright keeps an event loop in this thread, which Django would take for async code.
        patch.setitem(os.environ, "DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def site(live_server, transactional_db):
    """The address of a live server on the test database."""
    return live_server.url


@pytest.fixture
def stack(site, hub, tmp_path, settings):
    """The live server with a stand-in Hub, ready for real workers."""
    from tests.support.servers.stack import Stack

    with Stack(site, hub, tmp_path, settings) as running:
        yield running


@pytest.fixture
def visit(browser, site):
    """Opens a browser page of its own, anonymous or logged in as a delegate."""
    from tests.support.factories import PASSWORD

    contexts = []

    def open_page(delegate=None, **options):
        contexts.append(browser.new_context(base_url=site, **options))
        page = contexts[-1].new_page()
        if delegate:
            page.goto("/login/")
            page.get_by_label("Email").fill(delegate.email)
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_role("button", name="Log in").click()
            page.wait_for_url("**/account/")
        return page

    yield open_page
    for context in contexts:
        context.close()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    running_test["is_quick"] = not item.get_closest_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection goes through all that torch and transformers define.


ON_BOTH_DATABASES = (
    "test_audit_log",
    "test_dispatch",
    "test_outages",
    "test_retries",
    "test_upgrade",
)


def pytest_collection_modifyitems(items):
    # The slowest file goes first, so that no process is left to run it alone at the end.
    items.sort(key=lambda item: item.path.name != "test_faults.py")
    # The second pass, on PostgreSQL, has the database tests that start no slow process. Those
    # nearest to locks, constraints and triggers are in both.
    for item in items:
        uses = set(item.fixturenames)
        if uses & {"live_server", "browser"}:
            item.add_marker("slow")
        on_database = item.get_closest_marker("django_db") or uses & {"db", "transactional_db"}
        second = on_database and not uses & {"stack", "browser"}
        if second:
            item.add_marker("on_postgresql")
        if not second or item.path.stem in ON_BOTH_DATABASES:
            item.add_marker("on_sqlite")
