"""Every module under `pages` declares its own addresses as it is imported."""

from importlib import import_module
from pkgutil import walk_packages

from consortium.site import pages, routing
from consortium.site.pages.accounts import logins

for module in walk_packages(pages.__path__, f"{pages.__name__}."):
    import_module(module.name)

urlpatterns = [*routing.declared, *logins.urlpatterns]
