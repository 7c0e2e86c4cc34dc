"""Noticing when a model has left the Hub, or come back. Its results stay either way."""

from datetime import timedelta

from django.utils import timezone

from consortium.members import retries
from consortium.runs.hub import lookup
from consortium.runs.hub.model_names import ModelName, namespace_of
from consortium.runs.models import HubModel

CHECK_EVERY = timedelta(days=1)


def check_some() -> None:
    """Ask about the few models that have waited longest, so that no tick waits long for the Hub."""
    due = HubModel.objects.filter(checked_at__lt=timezone.now() - CHECK_EVERY)
    retries.each("Looking for a model on the Hub", due.order_by("checked_at"), check, most=3)


def check(model: HubModel) -> None:
    now = timezone.now()
    own = [namespace_of(model.hub_id)] if model.private else []
    try:
        info = lookup.model_info(ModelName(model.hub_id, model.revision), private_in=own)
        # A repository that is public under a new name leaves its old one a secret.
        model.private = model.private and (bool(info.private) or info.id != model.hub_id)
        model.gated = bool(info.gated)
        model.unavailable_since = None
    except lookup.Gated:
        model.gated = True
    except lookup.Missing:
        model.unavailable_since = model.unavailable_since or now
    model.checked_at = now
    model.save(update_fields=["gated", "private", "checked_at", "unavailable_since"])
