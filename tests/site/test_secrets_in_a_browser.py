"""Neither going back nor reloading brings a new secret to the screen again."""

from contextlib import suppress

import pytest
from django_otp.oath import totp
from playwright.sync_api import Error, expect

from consortium.members import second_factor
from tests.support import factories as make


def new_token(page, delegate):
    page.goto("/account/tokens/new/")
    page.get_by_label("Name").fill("script")
    page.get_by_role("button", name="Create the token").click()
    return page.locator("#token").inner_text()


def recovery_code(page, delegate):
    page.goto("/account/second-factor/")
    page.get_by_label("Code").fill(f"{totp(second_factor.begin(delegate).bin_key):06}")
    page.get_by_label("Password").fill(make.PASSWORD)
    page.get_by_role("button", name="Turn it on").click()
    return page.locator("#codes").inner_text().split()[0]


@pytest.mark.parametrize("show", [new_token, recovery_code])
def test_going_back_does_not_show_a_secret_again(visit, show):
    page = visit(delegate := make.make_delegate())
    secret = show(page, delegate)
    page.get_by_role("link", name="Back to your account").click()
    page.wait_for_url("**/account/")
    with suppress(Error):  # The browser has kept no copy, and offers to send the form again.
        page.go_back()
    page.wait_for_url("chrome-error://*/")
    page.reload()
    expect(page.get_by_text("shown only once")).to_be_visible()
    assert secret not in page.content()
