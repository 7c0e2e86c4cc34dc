from django.urls import include, path

from consortium.api.root import api
from consortium.site import admin

urlpatterns = [
    path("api/v1/", api.urls),
    path("admin/", admin.site.urls),
    path("", include("consortium.site.urls")),
]
handler400 = "consortium.site.refusals.bad_request"
handler403 = "consortium.site.refusals.forbidden"
handler404 = "consortium.site.refusals.not_found"
handler500 = "consortium.site.refusals.server_error"
