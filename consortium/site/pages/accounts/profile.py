"""What delegates change for themselves: name, address, the chair's seat, an open application."""

from django import forms
from django.contrib import auth, messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from consortium.members import chair, delegates, profile, roles
from consortium.site.forms import PageForm, ask_first, show_form
from consortium.site.password_form import PasswordForm
from consortium.site.refusals import shown_on
from consortium.site.routing import DelegateRequest, delegate_form


class NameForm(PageForm):
    name = forms.CharField(label="Your name", max_length=profile.LONGEST_NAME)


class AddressForm(PasswordForm):
    field_order = ("email", "password")

    email = forms.EmailField(label="New address", max_length=254)


@delegate_form("account/name/", "change_name")
def change_name(request: DelegateRequest) -> HttpResponse:
    form = NameForm.of(request, initial={"name": request.user.name})
    if form.is_valid():
        with shown_on(form):
            profile.rename(request.user, form.cleaned_data["name"])
            messages.success(request, "Your name is saved.")
            return redirect("account")
    return show_form(request, form, "Correct your name", "Save it")


@delegate_form("account/address/", "change_address")
def change_address(request: DelegateRequest) -> HttpResponse:
    form = AddressForm.of(request, asking=request)
    if form.is_valid():
        with shown_on(form):
            email = form.cleaned_data["email"]
            profile.ask_to_move(request.user, email)
            messages.success(request, f"Follow the link that is on its way to {email}.")
            return redirect("account")
    introduction = f"You log in as {request.user.email} until you have confirmed the new one."
    return show_form(request, form, "Change your address", "Mail me a link", introduction)


@delegate_form("account/address/<link>/", "confirm_address")
def confirm_address(request: DelegateRequest, link: str) -> HttpResponse:
    if request.method != "POST":
        question = f"Log in as {profile.address_in(request.user, link)} from now on?"
        consequence = "Your mail goes there too. Your password and tokens stay as they are."
        return ask_first(request, question, consequence, "Use this address", reverse("account"))
    profile.move(request.user, link)
    messages.success(request, f"You now log in as {request.user.email}.")
    return redirect("account")


@delegate_form("account/resign/", "resign")
def resign(request: DelegateRequest) -> HttpResponse:
    roles.require_chair(request.user)
    if request.method != "POST":
        consequence = "The members are told, and the seat is empty until a vote fills it."
        return ask_first(request, "Resign as chair?", consequence, "Resign", reverse("account"))
    chair.resign(request.user)
    messages.success(request, "You have resigned, and remain a delegate.")
    return redirect("account")


@delegate_form("account/application/withdraw/", "withdraw_application")
def withdraw_application(request: DelegateRequest) -> HttpResponse:
    delegates.require_applicant(request.user)
    if request.method != "POST":
        question = f"Withdraw the application of {request.user.organisation}?"
        consequence = "Its logins end. You can apply again at once, with the same name and address."
        return ask_first(request, question, consequence, "Withdraw it", reverse("account"))
    delegates.withdraw_application(request.user)
    auth.logout(request)
    messages.success(request, "The application is withdrawn.")
    return redirect("apply")
