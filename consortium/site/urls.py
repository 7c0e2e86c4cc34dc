import importlib
import pkgutil

from consortium.site import pages

urlpatterns = [
    pattern
    for found in pkgutil.iter_modules(pages.__path__)
    for pattern in getattr(
        importlib.import_module(f"{pages.__name__}.{found.name}"), "urlpatterns", []
    )
]
