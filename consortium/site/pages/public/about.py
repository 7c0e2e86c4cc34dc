"""Who runs this consortium, in the words and with the logo that its operator has set."""

from django.conf import settings
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import cache_control

from consortium.members import resolutions, roles
from consortium.site.routing import public_page


@public_page("about/", "about")
def about(request: HttpRequest) -> HttpResponse:
    file = settings.CONSORTIUM_ABOUT
    context = {
        "text": file and file.read_text("utf-8-sig", errors="replace"),
        "members": roles.members(),
        "resolutions": resolutions.in_force(),
    }
    return render(request, "site/about.html", context)


@public_page("logo", "logo")
@cache_control(public=True, max_age=3600)
def logo(request: HttpRequest) -> FileResponse:
    if not settings.CONSORTIUM_LOGO:
        raise Http404
    return FileResponse(settings.CONSORTIUM_LOGO.open("rb"))
