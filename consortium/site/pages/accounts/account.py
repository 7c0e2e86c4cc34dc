"""A delegate's own page: submissions, API tokens and colleagues."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from consortium.governance import admissions
from consortium.members import delegates, tokens
from consortium.runs.submissions import submitting
from consortium.site.forms import PageForm, ask_first, show_form
from consortium.site.idempotency import shown_once
from consortium.site.refusals import shown_on
from consortium.site.routing import DelegateRequest, delegate_form, delegate_page


class TokenForm(PageForm):
    name = forms.CharField(max_length=60, help_text="What it is for, such as “release pipeline”.")
    days = forms.IntegerField(
        label="Days until it expires", min_value=1, max_value=3650, initial=90, required=False
    )
    submit_only = forms.BooleanField(
        label="It only submits",
        required=False,
        help_text="For a pipeline: it handles submissions and previews, but cannot vote, propose, "
        "review or invite.",
    )


class InvitationForm(PageForm):
    email = forms.EmailField(max_length=254)


@delegate_page("account/", "account")
def account(request: DelegateRequest) -> HttpResponse:
    organisation = request.user.organisation
    recent = organisation.submissions.select_related("model", "suite").order_by("-created_at")
    context = {
        "organisation": organisation,
        "admission": admissions.of(organisation) if organisation.status == "applicant" else None,
        "submissions": recent[:20],
        "quota_left": submitting.quota_left(organisation),
        "tokens": tokens.live_tokens().filter(delegate=request.user).order_by("pk"),
        "colleagues": organisation.delegates.filter(is_active=True).order_by("pk"),
        "invitations": delegates.open_invitations().filter(organisation=organisation),
    }
    return render(request, "site/accounts/account.html", context)


@delegate_form("account/tokens/new/", "new_token")
@never_cache
def new_token(request: DelegateRequest) -> HttpResponse:
    form = TokenForm.of(request)
    if form.is_valid():
        with shown_on(form):
            secret = tokens.issue(request.user, **form.cleaned_data)
            return shown_once(render(request, "site/accounts/token.html", {"secret": secret}))
    return show_form(request, form, "A new API token", "Create the token")


@delegate_form("account/tokens/<int:pk>/revoke/", "revoke_token")
def revoke_token(request: DelegateRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(request.user.tokens, pk=pk)
    if request.method != "POST":
        question = f"Revoke the token “{token.name}”?"
        consequence = "Whatever uses it stops working at once."
        return ask_first(request, question, consequence, "Revoke the token", reverse("account"))
    tokens.revoke(request.user, token)
    messages.success(request, "The token is revoked.")
    return redirect("account")


@delegate_form("account/invitations/new/", "invite")
def invite(request: DelegateRequest) -> HttpResponse:
    form = InvitationForm.of(request)
    if form.is_valid():
        with shown_on(form):
            delegates.invite(request.user, form.cleaned_data["email"])
            messages.success(request, "The invitation is on its way.")
            return redirect("account")
    introduction = "Every delegate can do all that the organisation can."
    return show_form(request, form, "Invite a colleague", "Send the invitation", introduction)


@delegate_form("account/invitations/<int:pk>/withdraw/", "withdraw_invitation")
def withdraw_invitation(request: DelegateRequest, pk: int) -> HttpResponse:
    invitation = get_object_or_404(request.user.organisation.invitations, pk=pk)
    if request.method != "POST":
        question = f"Withdraw the invitation to {invitation.email}?"
        consequence = "The link in it stops working."
        return ask_first(request, question, consequence, "Withdraw it", reverse("account"))
    delegates.withdraw_invitation(request.user, invitation)
    messages.success(request, "The invitation is withdrawn.")
    return redirect("account")


@delegate_form("account/delegates/<int:pk>/remove/", "remove_delegate")
def remove_delegate(request: DelegateRequest, pk: int) -> HttpResponse:
    colleague = get_object_or_404(request.user.organisation.delegates, pk=pk, is_active=True)
    if request.method != "POST":
        question = f"Remove {colleague}?"
        consequence = f"{colleague.email} can no longer log in, and their tokens stop working."
        return ask_first(request, question, consequence, "Remove the delegate", reverse("account"))
    delegates.remove(request.user, colleague)
    messages.success(request, f"{colleague} is no longer a delegate.")
    return redirect("account")
