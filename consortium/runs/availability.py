"""Noticing when a model has left the Hub, or come back. Its results stay either way."""

from datetime import timedelta

from django.utils import timezone

from consortium.runs import hub
from consortium.runs.hub_names import ModelName
from consortium.runs.models import HubModel
from consortium.spec.errors import Unavailable

CHECK_EVERY = timedelta(days=1)


def check_some() -> None:
    """Ask about the few models that have waited longest, so that no tick waits long for the Hub."""
    now = timezone.now()
    for model in HubModel.objects.filter(checked_at__lt=now - CHECK_EVERY).order_by("checked_at")[
        :3
    ]:
        try:
            model.gated = bool(hub.model_info(ModelName(model.hub_id, model.revision)).gated)
            model.unavailable_since = None
        except hub.Gated:
            model.gated = True
        except hub.Missing:
            model.unavailable_since = model.unavailable_since or now
        except Unavailable:
            return
        model.checked_at = now
        model.save(update_fields=["gated", "checked_at", "unavailable_since"])
