"""What delegates change for themselves: name, address, the chair's seat, an open application."""

from django import forms
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_http_methods

from consortium.members import chair, delegates, profile, roles
from consortium.site.forms import PageForm, ask_first
from consortium.site.password_form import PasswordForm
from consortium.site.refusals import shown_on
from consortium.site.visitors import delegate_of


class NameForm(PageForm):
    name = forms.CharField(label="Your name", max_length=profile.LONGEST_NAME)


class AddressForm(PasswordForm):
    field_order = ("email", "password")

    email = forms.EmailField(label="New address", max_length=254)


@login_required
@require_http_methods(["GET", "POST"])
def change_name(request: HttpRequest) -> HttpResponse:
    delegate = delegate_of(request)
    form = NameForm.of(request, initial={"name": delegate.name})
    if form.is_valid():
        with shown_on(form):
            profile.rename(delegate, form.cleaned_data["name"])
            messages.success(request, "Your name is saved.")
            return redirect("account")
    context = {"form": form, "heading": "Correct your name", "button": "Save it"}
    return render(request, "site/form.html", context)


@login_required
@require_http_methods(["GET", "POST"])
def change_address(request: HttpRequest) -> HttpResponse:
    delegate = delegate_of(request)
    form = AddressForm.of(request, asking=request)
    if form.is_valid():
        with shown_on(form):
            email = form.cleaned_data["email"]
            profile.ask_to_move(delegate, email)
            messages.success(request, f"Follow the link that is on its way to {email}.")
            return redirect("account")
    context = {
        "form": form,
        "heading": "Change your address",
        "introduction": f"You log in as {delegate.email} until you have confirmed the new one.",
        "button": "Mail me a link",
    }
    return render(request, "site/form.html", context)


@login_required
@require_http_methods(["GET", "POST"])
def confirm_address(request: HttpRequest, link: str) -> HttpResponse:
    delegate = delegate_of(request)
    if request.method == "GET":
        question = f"Log in as {profile.address_in(delegate, link)} from now on?"
        consequence = "Your mail goes there too. Your password and tokens stay as they are."
        return ask_first(request, question, consequence, "Use this address", reverse("account"))
    profile.move(delegate, link)
    messages.success(request, f"You now log in as {delegate.email}.")
    return redirect("account")


@login_required
@require_http_methods(["GET", "POST"])
def resign(request: HttpRequest) -> HttpResponse:
    roles.require_chair(delegate := delegate_of(request))
    if request.method == "GET":
        consequence = "The members are told, and the seat is empty until a vote fills it."
        return ask_first(request, "Resign as chair?", consequence, "Resign", reverse("account"))
    chair.resign(delegate)
    messages.success(request, "You have resigned, and remain a delegate.")
    return redirect("account")


@login_required
@require_http_methods(["GET", "POST"])
def withdraw_application(request: HttpRequest) -> HttpResponse:
    delegates.require_applicant(delegate := delegate_of(request))
    if request.method == "GET":
        question = f"Withdraw the application of {delegate.organisation}?"
        consequence = "Its logins end. You can apply again at once, with the same name and address."
        return ask_first(request, question, consequence, "Withdraw it", reverse("account"))
    delegates.withdraw_application(delegate)
    auth.logout(request)
    messages.success(request, "The application is withdrawn.")
    return redirect("apply")


urlpatterns = [
    path("account/name/", change_name, name="change_name"),
    path("account/address/", change_address, name="change_address"),
    path("account/address/<link>/", confirm_address, name="confirm_address"),
    path("account/resign/", resign, name="resign"),
    path("account/application/withdraw/", withdraw_application, name="withdraw_application"),
]
