"""How an organisation applies, and how an invited person becomes its delegate."""

from django import forms
from django.contrib import auth, messages
from django.contrib.auth import password_validation
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from consortium.members import delegates, organisations
from consortium.members.models import Organisation
from consortium.site.forms import PageForm, show_form
from consortium.site.refusals import shown_on
from consortium.site.routing import public_form


class ApplicationForm(PageForm):
    name = forms.CharField(label="Organisation", max_length=120)
    kind = forms.ChoiceField(
        label="Join as",
        choices=Organisation.Kind,
        initial=Organisation.Kind.VENDOR,
        help_text="Vendors submit models. Associates also propose and review. Members also vote.",
    )
    affiliate_of = forms.ModelChoiceField(
        organisations.admitted(),
        label="Affiliated with",
        required=False,
        empty_label="Nobody here",
        help_text="Organisations under common control share one vote.",
    )
    website = forms.URLField(max_length=200, required=False, assume_scheme="https")
    statement = forms.CharField(
        widget=forms.Textarea({"rows": 5}),
        max_length=4000,
        required=False,
        help_text="Who you are and why you want to join. The members read it before they vote.",
    )
    email = forms.EmailField(label="Your email address", max_length=254)


class AcceptanceForm(PageForm):
    name = forms.CharField(label="Your name", max_length=120)
    password = forms.CharField(
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        strip=False,
        max_length=200,
        validators=[password_validation.validate_password],
        help_text="At least 12 characters.",
    )


@public_form("apply/", "apply")
def apply(request: HttpRequest) -> HttpResponse:
    form = ApplicationForm.of(request)
    if form.is_valid():
        with shown_on(form):
            organisation = delegates.apply(**form.cleaned_data)
            messages.success(
                request,
                f"{organisation} has applied. Follow the link that is on its way to "
                f"{form.cleaned_data['email']}. If that address is wrong, just apply again.",
            )
            return redirect("login")
    context = {
        "form": form,
        "heading": "Apply to join",
        "introduction": "The members admit an organisation by vote. Reading needs no account.",
        "button": "Apply",
    }
    return render(request, "site/accounts/apply.html", context)


@public_form("invitations/<secret>/", "accept_invitation")
def accept(request: HttpRequest, secret: str) -> HttpResponse:
    invitation = delegates.find_invitation(secret)
    form = AcceptanceForm.of(request)
    if form.is_valid():
        with shown_on(form):
            delegate = delegates.accept(secret, **form.cleaned_data)
            auth.login(request, delegate, "django.contrib.auth.backends.ModelBackend")
            return redirect("account")
    introduction = f"You will log in as {invitation.email}."
    return show_form(request, form, f"Act for {invitation.organisation}", "Accept", introduction)
