from django.conf import settings
from django.http import HttpRequest
from django.templatetags.static import static


def consortium(request: HttpRequest) -> dict[str, str]:
    return {
        "consortium_name": settings.CONSORTIUM_NAME,
        "site_url": settings.SITE_URL,
        "logo_url": "/logo" if settings.CONSORTIUM_LOGO else static("site/icon.svg"),
        "contact": settings.CONSORTIUM_CONTACT,
    }
