"""Who runs this consortium, in the words and with the logo that its operator has set."""

from django.conf import settings
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from consortium.members import resolutions, roles


@require_safe
def about(request: HttpRequest) -> HttpResponse:
    file = settings.CONSORTIUM_ABOUT
    context = {
        "text": file and file.read_text("utf-8-sig", errors="replace"),
        "members": roles.members(),
        "resolutions": resolutions.in_force(),
    }
    return render(request, "site/about.html", context)


@require_safe
@cache_control(public=True, max_age=3600)
def logo(request: HttpRequest) -> FileResponse:
    if not settings.CONSORTIUM_LOGO:
        raise Http404
    return FileResponse(settings.CONSORTIUM_LOGO.open("rb"))


urlpatterns = [path("about/", about, name="about"), path("logo", logo)]
