"""A delegate's own page: submissions, API tokens and colleagues."""

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from consortium.members import delegates, tokens
from consortium.members.models import Delegate, Invitation
from consortium.runs import submissions
from consortium.site.refusals import shown_on
from consortium.site.visitors import delegate_of


class TokenForm(forms.Form):
    name = forms.CharField(max_length=60, help_text="What it is for, such as “release pipeline”.")
    days = forms.IntegerField(
        label="Days until it expires", min_value=1, max_value=3650, initial=90, required=False
    )


class InvitationForm(forms.Form):
    email = forms.EmailField(max_length=254)


@login_required
@require_safe
def account(request: HttpRequest) -> HttpResponse:
    delegate = delegate_of(request)
    organisation = delegate.organisation
    recent = organisation.submissions.select_related("model", "suite").order_by("-created_at")
    context = {
        "organisation": organisation,
        "submissions": recent[:100],
        "quota_left": submissions.quota_left(organisation),
        "tokens": tokens.live_tokens().filter(delegate=delegate).order_by("pk"),
        "colleagues": organisation.delegates.filter(is_active=True).order_by("pk"),
        "invitations": delegates.open_invitations().filter(organisation=organisation),
    }
    return render(request, "site/accounts/account.html", context)


@login_required
@never_cache
@require_http_methods(["GET", "POST"])
def new_token(request: HttpRequest) -> HttpResponse:
    form = TokenForm(request.POST or None)
    if form.is_valid():
        with shown_on(form):
            secret = tokens.issue(delegate_of(request), **form.cleaned_data)
            return render(request, "site/accounts/token.html", {"secret": secret})
    context = {"form": form, "heading": "A new API token", "button": "Create the token"}
    return render(request, "site/form.html", context)


@login_required
@require_POST
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    delegate = delegate_of(request)
    tokens.revoke(delegate, get_object_or_404(delegate.tokens, pk=pk))
    messages.success(request, "The token is revoked.")
    return redirect("account")


@login_required
@require_http_methods(["GET", "POST"])
def invite(request: HttpRequest) -> HttpResponse:
    form = InvitationForm(request.POST or None)
    if form.is_valid():
        with shown_on(form):
            delegates.invite(delegate_of(request), form.cleaned_data["email"])
            messages.success(request, "The invitation is on its way.")
            return redirect("account")
    context = {
        "form": form,
        "heading": "Invite a colleague",
        "introduction": "Every delegate can do all that the organisation can.",
        "button": "Send the invitation",
    }
    return render(request, "site/form.html", context)


@login_required
@require_POST
def withdraw_invitation(request: HttpRequest, pk: int) -> HttpResponse:
    delegates.withdraw_invitation(delegate_of(request), get_object_or_404(Invitation, pk=pk))
    messages.success(request, "The invitation is withdrawn.")
    return redirect("account")


@login_required
@require_POST
def remove_delegate(request: HttpRequest, pk: int) -> HttpResponse:
    colleague = get_object_or_404(Delegate, pk=pk, is_active=True)
    delegates.remove(delegate_of(request), colleague)
    messages.success(request, f"{colleague} is no longer a delegate.")
    return redirect("account")


urlpatterns = [
    path("account/", account, name="account"),
    path("account/tokens/new/", new_token, name="new_token"),
    path("account/tokens/<int:pk>/revoke/", revoke_token, name="revoke_token"),
    path("account/invitations/new/", invite, name="invite"),
    path("account/invitations/<int:pk>/withdraw/", withdraw_invitation, name="withdraw_invitation"),
    path("account/delegates/<int:pk>/remove/", remove_delegate, name="remove_delegate"),
]
