"""The forms of a result's review."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect

from consortium.results import visibility
from consortium.results.models import Objection
from consortium.results.review import objections, period, statements
from consortium.site.forms import PageForm, ask_first, show_form
from consortium.site.pages.vendors.amending import amendment_page
from consortium.site.refusals import shown_on
from consortium.site.routing import DelegateRequest, delegate_button, delegate_form


class ObjectionForm(PageForm):
    rule = forms.ChoiceField(
        label="The rule that it breaks", choices=Objection.Rule.choices, widget=forms.RadioSelect
    )
    grounds = forms.CharField(widget=forms.Textarea({"rows": 6}), max_length=statements.LONGEST)


class AnswerForm(PageForm):
    answer = forms.CharField(
        widget=forms.Textarea({"rows": 6}),
        max_length=statements.LONGEST,
        help_text="Members read it, the public does not. You can answer once.",
    )


@delegate_form("results/<str:id>/object/", "object_to_result")
def object_to(request: DelegateRequest, id: str) -> HttpResponse:
    result = visibility.result_for(request.user, id)
    objections.require_right_to_object(request.user, result)
    form = ObjectionForm.of(request)
    if form.is_valid():
        with shown_on(form):
            return redirect(objections.object_to(request.user, result, **form.cleaned_data))
    introduction = (
        "The members and the submitter will read this. It goes to a vote if another member "
        "seconds it, and lapses if none does."
    )
    return show_form(request, form, f"Object to {result.model}", "Object", introduction)


@delegate_form("results/<str:id>/amend/", "amend_result")
def amend(request: DelegateRequest, id: str) -> HttpResponse:
    result = visibility.result_for(request.user, id)
    period.require_own_and_unpublished(request.user, result)
    return amendment_page(request, result.submission, result.get_absolute_url())


@delegate_form("results/<str:id>/withdraw/", "withdraw_result")
def withdraw(request: DelegateRequest, id: str) -> HttpResponse:
    result = visibility.result_for(request.user, id)
    period.require_own_and_unpublished(request.user, result)
    if request.method == "POST":
        period.withdraw(request.user, result)
        return redirect(result)
    introduction = (
        "This result will never be published, and that cannot be undone. It still counts against "
        "your quota, and your later results count it among those that you have kept back. Its "
        "runs are kept, so if you submit the same commit again you get the same numbers."
    )
    back = result.get_absolute_url()
    return ask_first(request, f"Withdraw {result.model}?", introduction, "Withdraw", back)


@delegate_form("objections/<int:pk>/answer/", "answer_objection")
def answer(request: DelegateRequest, pk: int) -> HttpResponse:
    objection = visibility.objection_for(request.user, pk)
    objections.require_right_to_answer(request.user, objection)
    form = AnswerForm.of(request)
    if form.is_valid():
        with shown_on(form):
            objections.answer(request.user, objection, form.cleaned_data["answer"])
            return redirect(objection)
    return show_form(request, form, f"Answer objection {pk}", "Answer", objection.grounds)


@delegate_button("objections/<int:pk>/second/", "second_objection")
def second(request: DelegateRequest, pk: int) -> HttpResponse:
    objection = visibility.objection_for(request.user, pk)
    objections.second(request.user, objection)
    return redirect(objection)


@delegate_form("objections/<int:pk>/withdraw/", "withdraw_objection")
def withdraw_objection(request: DelegateRequest, pk: int) -> HttpResponse:
    objection = visibility.objection_for(request.user, pk)
    if request.method != "POST":
        question, back = f"Withdraw objection {pk}?", objection.get_absolute_url()
        consequence = "It ends, and no longer holds up the result."
        return ask_first(request, question, consequence, "Withdraw the objection", back)
    objections.withdraw(request.user, objection)
    return redirect(objection)
