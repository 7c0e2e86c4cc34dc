"""What only a browser shows: keys, ticks, frames, live pages and narrow screens."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from playwright.sync_api import expect

from consortium.boards import rankings
from consortium.governance.models import Proposal
from consortium.previews import asking
from tests.support import factories
from tests.support.boards import import_text, small_board

expect.set_options(timeout=20_000)
PHONE = {"viewport": {"width": 375, "height": 700}}


def test_enter_in_a_field_sends_no_unfinished_task(visit):
    factories.make_suite()
    page = visit(factories.make_delegate())
    page.goto("/proposals/new/add_task/")
    page.get_by_label("Rationale").fill("To be written.")
    requests = []
    page.on("request", requests.append)
    page.get_by_label("Owner").press("Enter")
    page.get_by_role("link", name="Board").click()
    assert "POST" not in {each.method for each in requests} and not Proposal.objects.exists()


def test_ticks_outlast_a_page_and_the_bar_hides_no_focused_one(visit):
    import_text("model,a\nbase,.1\n" + "".join(f"m{n}x,.{n + 20}\n" for n in range(60)))
    page = visit(java_script_enabled=False, **PHONE)
    page.goto("/?search=x")
    page.get_by_label("Compare m59x").check()
    for _ in range(40):
        page.keyboard.press("Tab")
        focused = page.locator(":focus").bounding_box()
        assert focused["y"] + focused["height"] <= page.locator(".board-foot").bounding_box()["y"]
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_text("60 models")).to_be_visible()
    page.get_by_label("Compare m0x").check()
    page.get_by_role("button", name="Compare ticked models").click()
    expect(page.get_by_role("heading", name="m59x wins")).to_be_visible()


def test_key_columns_fit_a_phone(visit):
    suite, vendor = small_board(), factories.make_delegate(kind="vendor")
    name = "a-laboratory/a-model-with-a-long-name-7b-instruct"
    result = factories.publish(suite, factories.make_model(name), delegate=vendor)
    rankings.advance()
    page = visit(vendor, **PHONE)
    for path in ("/progress/", result.get_absolute_url(), "/submissions/", "/?task=a"):
        page.goto(path)
        table = page.get_by_role("table").first.bounding_box()
        assert 2 * table["x"] + table["width"] <= 375, path
    model = page.get_by_role("rowheader").filter(has_text="acme/even")
    assert model.bounding_box()["width"] >= 110
    expect(model.get_by_text("7B")).to_be_visible()


def test_a_live_page_keeps_the_reader_s_place_and_never_goes_blank(visit, hub):
    hub.add_model("acme/tiny", factories.model_files())
    older = factories.make_suite("1.0")
    factories.make_suite("2.0", previous=older, reference_skill=None)
    vendor = factories.make_delegate(kind="vendor")
    page = visit(vendor)
    page.goto("/suites/2.0/board/")
    page.get_by_label("Suite version").select_option("1.0")
    page.get_by_role("link", name="Watch the queue").focus()
    page.evaluate("new Promise(done => document.addEventListener('htmx:afterSettle', done))")
    expect(page.get_by_role("link", name="Watch the queue")).to_be_focused()
    expect(page.get_by_label("Suite version")).to_have_value("1.0")

    page.goto(f"/previews/{asking.ask(vendor, older, 'acme/tiny')[0].pk}/")
    page.context.clear_cookies()
    expect(page.get_by_role("button", name="Log in")).to_be_visible()


def test_another_site_shows_the_embedded_board_and_no_other_page(visit, site, tmp_path):
    small_board()
    page = visit()
    frames = "".join(
        f'<iframe src="{site}{path}"></iframe>' for path in ("/suites/one/embed/", "/")
    )
    (elsewhere := tmp_path / "elsewhere.html").write_text(frames)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/{elsewhere.name}")
        other.shutdown()
    embedded, refused = (page.locator("iframe").nth(n).content_frame for n in (0, 1))
    expect(embedded.get_by_role("link", name="acme/even")).to_be_visible()
    expect(refused.get_by_role("link", name="acme/even")).to_have_count(0)
