"""Setting up a second factor, renewing its recovery codes, and turning it off."""

import base64
import textwrap

import segno
from django import forms
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from consortium.members import second_factor
from consortium.site.forms import PageForm
from consortium.site.idempotency import shown_once
from consortium.site.password_form import PasswordForm
from consortium.site.refusals import shown_on
from consortium.site.routing import DelegateRequest, delegate_form


class CodeForm(PageForm):
    code = forms.CharField(
        max_length=30,
        widget=forms.TextInput({"autocomplete": "one-time-code", "autocapitalize": "none"}),
        help_text="The six digits from your authenticator app, or a recovery code.",
    )


class SetUpForm(PasswordForm):
    field_order = ("code", "password")

    code = forms.CharField(
        max_length=30,
        widget=forms.TextInput({"autocomplete": "one-time-code", "inputmode": "numeric"}),
        help_text="The six digits that the app now shows.",
    )


@delegate_form("account/second-factor/", "second_factor")
@never_cache
def page(request: DelegateRequest) -> HttpResponse:
    return _manage(request) if request.user.second_factor_since else _set_up(request)


def _set_up(request: DelegateRequest) -> HttpResponse:
    form = SetUpForm.of(request, asking=request)
    if form.is_valid():
        with shown_on(form):
            codes = second_factor.turn_on(request.user, form.cleaned_data["code"])
            update_session_auth_hash(request, request.user)
            return _recovery_codes(request, codes)
    device = second_factor.begin(request.user)
    context = {
        "form": form,
        "heading": "Set up a second factor",
        "button": "Turn it on",
        "picture": segno.make(device.config_url).svg_data_uri(scale=4, light="white"),
        "key": " ".join(textwrap.wrap(base64.b32encode(device.bin_key).decode(), 4)),
    }
    return render(request, "site/accounts/second_factor_off.html", context)


def _manage(request: DelegateRequest) -> HttpResponse:
    form = CodeForm.of(request)
    if form.is_valid():
        with shown_on(form):
            code = form.cleaned_data["code"]
            if "off" not in request.POST:
                codes = second_factor.renew_recovery_codes(request.user, code)
                return _recovery_codes(request, codes)
            second_factor.turn_off(request.user, code)
            update_session_auth_hash(request, request.user)
            messages.success(request, "Your second factor is off.")
            return redirect("account")
    context = {"form": form, "left": second_factor.codes_left(request.user)}
    return render(request, "site/accounts/second_factor_on.html", context)


def _recovery_codes(request: HttpRequest, codes: list[str]) -> HttpResponse:
    return shown_once(render(request, "site/accounts/recovery_codes.html", {"codes": codes}))
