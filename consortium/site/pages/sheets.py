"""The guided proposal of a task. All that it can make is a draft."""

from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_http_methods

from consortium.governance import uploads
from consortium.governance.models import Kind
from consortium.members import roles
from consortium.site.refusals import shown_on
from consortium.site.sheet_form import SheetForm
from consortium.site.visitors import delegate_of
from consortium.spec import guide, task_data
from consortium.spec.documents import write_document


@login_required
@require_http_methods(["GET", "HEAD", "POST"])
def from_a_sheet(request: HttpRequest) -> HttpResponse:
    roles.require_member(delegate := delegate_of(request))
    form = SheetForm.of(request)
    context: dict[str, Any] = {"form": form}
    form.is_valid()
    if form.glance and not form.is_new and (definition := form.definition()):
        files, context["definition"] = form.cleaned_data["files"], write_document(definition)
        with shown_on(form):
            if "draft" in request.POST and form.is_valid():
                terms = {"definition": context["definition"], "files": files, "draft": True}
                terms["rationale"] = form.cleaned_data["rationale"]
                return redirect(uploads.submit(delegate, Kind.ADD_TASK, terms))
            data = task_data.from_upload(files)
            context["checks"] = checks = uploads.try_out(definition, data)
            context["examples"] = () if checks else guide.first_items(definition, data)
    return render(request, "site/proposals/sheet.html", context)


urlpatterns = [path("proposals/from-a-sheet/", from_a_sheet, name="propose_from_sheet")]
