"""Logging in and out, and passwords. The views are Django's own, with our steps added."""

import time
from typing import Any

from django.contrib import auth, messages
from django.contrib.auth import forms, views
from django.forms import BooleanField
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse, reverse_lazy
from django.views.decorators.cache import never_cache
from django.views.generic.edit import FormMixin

from consortium.members import mail, profile, second_factor, tokens
from consortium.members.models import Delegate
from consortium.site.pages.accounts.second_factor import CodeForm
from consortium.site.refusals import shown_on
from consortium.site.routing import public_form

HALFWAY = "login awaiting its code"
SECONDS_FOR_THE_CODE = 600


class Login(views.LoginView):
    def form_valid(self, form: forms.AuthenticationForm) -> HttpResponse:
        delegate = form.get_user()
        if not delegate.second_factor_since:
            return super().form_valid(form)
        self.request.session.cycle_key()
        self.request.session[HALFWAY] = {
            "delegate": delegate.pk,
            "proof": delegate.get_session_auth_hash(),
            "until": time.time() + SECONDS_FOR_THE_CODE,
            "next": self.get_success_url(),
        }
        return redirect("login_code")


@public_form("login/code/", "login_code")
@never_cache
def login_code(request: HttpRequest) -> HttpResponse:
    """Nobody is logged in until this step is passed."""
    halfway = request.session.get(HALFWAY, {})
    delegate = Delegate.objects.filter(pk=halfway.get("delegate"), is_active=True).first()
    if not (
        delegate
        and halfway["proof"] == delegate.get_session_auth_hash()
        and time.time() < halfway["until"]
    ):
        messages.info(request, "Give your password first.")
        return redirect("login")
    form = CodeForm.of(request)
    if form.is_valid():
        with shown_on(form):
            second_factor.verify(delegate, form.cleaned_data["code"])
            del request.session[HALFWAY]
            auth.login(request, delegate, "django.contrib.auth.backends.ModelBackend")
            return redirect(halfway["next"])
    context = {"form": form, "heading": "Your second factor", "button": "Log in"}
    return render(request, "site/accounts/code.html", context)


class _NewPassword(FormMixin[Any]):
    """Tokens outlive a password, so a delegate who holds any is asked about them, and told."""

    request: HttpRequest

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        if tokens.live_tokens().filter(delegate=form.user).exists():
            form.fields["revoke_tokens"] = BooleanField(
                label="Revoke my API tokens too",
                required=False,
                help_text="Otherwise they go on working. Tick this if anyone may have got in.",
            )
        return form

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        revoke = form.cleaned_data.get("revoke_tokens", False)
        words = profile.follow_new_password(form.user, revoke_tokens=revoke)
        messages.success(self.request, words)
        return response


class ChangePassword(_NewPassword, views.PasswordChangeView):
    pass


class ResetPassword(_NewPassword, views.PasswordResetConfirmView):
    pass


class ResetForm(forms.PasswordResetForm):
    def send_mail(self, *templates: Any, **_: Any) -> None:
        _subject, _body, context, _sender, address = templates
        link = reverse("password_reset_confirm", args=[context["uid"], context["token"]])
        body = "If you did not ask for this, ignore it. Otherwise choose a new password here:"
        mail.write([address], "Reset your password", body, link)


def form_page(heading: str, button: str) -> dict[str, Any]:
    context = {"heading": heading, "button": button}
    return {"template_name": "site/form.html", "extra_context": context}


urlpatterns = [
    path(
        "login/",
        Login.as_view(
            template_name="site/accounts/login.html",
            extra_context={"heading": "Log in", "button": "Log in"},
        ),
        name="login",
    ),
    path("logout/", views.LogoutView.as_view(), name="logout"),
    path(
        "password/",
        ChangePassword.as_view(
            success_url=reverse_lazy("account"), **form_page("Change your password", "Change it")
        ),
        name="password_change",
    ),
    path(
        "password/reset/",
        views.PasswordResetView.as_view(
            form_class=ResetForm, **form_page("Reset your password", "Mail me a link")
        ),
        name="password_reset",
    ),
    path(
        "password/reset/sent/",
        views.PasswordResetDoneView.as_view(template_name="site/accounts/reset_sent.html"),
        name="password_reset_done",
    ),
    path(
        "password/reset/<uidb64>/<token>/",
        ResetPassword.as_view(
            template_name="site/accounts/reset_confirm.html",
            extra_context={"heading": "Choose a new password", "button": "Save it"},
            success_url=reverse_lazy("login"),
        ),
        name="password_reset_confirm",
    ),
]
