"""A buyer's visit, in a real browser."""

import csv

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.boards import small_board


def models_on(page):
    return page.get_by_role("rowheader").get_by_role("link")


def test_a_buyer_finds_a_model_for_their_budget_and_tasks_without_scripts(visit):
    small_board()
    page = visit(java_script_enabled=False)
    page.goto("/")
    expect(models_on(page).first).to_have_text("acme/even")
    expect(models_on(page).first).to_be_in_viewport()

    page.get_by_label("Size up to").fill("3B")
    page.get_by_label("Size up to").press("Enter")
    expect(page.get_by_text("Best with up to 3B parameters")).to_contain_text("acme/spiky")

    page.get_by_label("Size up to").clear()
    page.get_by_text("Your own tasks").press("Enter")
    page.get_by_label("c", exact=True).check()
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("Your ratio covers only c")).to_contain_text("unofficial")
    expect(models_on(page).first).to_have_text("acme/spiky")

    page.get_by_role("link", name="Size", exact=True).click()
    assert "task=c" in page.url
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [row["model"] for row in rows] == models_on(page).all_inner_texts()
    assert (rows[0]["model"], rows[0]["rank"], rows[0]["own_rank"]) == ("acme/even", "1", "2")

    page.get_by_label("Compare acme/even").check()
    page.get_by_label("Compare acme/spiky").check()
    page.get_by_role("button", name="Compare ticked models").click()
    expect(page.get_by_role("heading", name="Too close to call between acme/even")).to_be_visible()
    expect(page.get_by_text("Without a, acme/spiky would lead.")).to_be_visible()
    page.get_by_role("link", name="items").last.click()
    expect(page.get_by_text("c test").first).to_be_visible()


def test_public_pages_fit_a_phone_and_are_accessible_in_both_schemes(visit):
    small_board()
    page, errors = visit(), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    compare = "/compare/?model=acme/even&model=acme/spiky&task=c"
    for address in ("/?max_size=3B&task=a", "/suites/one/", "/models/acme/even/", compare):
        page.goto(address)
        for scheme, width in (("light", 1280), ("dark", 375)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width, address
            found = Axe().run(page).response["violations"]
            assert [each["id"] for each in found] == [], (address, scheme)
    assert errors == []
