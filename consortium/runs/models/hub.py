"""Models on the Hub, and the namespaces that organisations own there."""

from functools import cached_property

from django.db import models
from django.db.models import Q
from django.utils import timezone

from consortium.core.triggers import Permanent
from consortium.members.models import Organisation
from consortium.spec.job import ModelFile, PinnedModel


class HubModel(models.Model):
    """A Hub repository at one commit that intake has found fit to run."""

    hub_id = models.CharField(max_length=200)
    revision = models.CharField(max_length=40)
    parameters = models.PositiveBigIntegerField()
    architecture = models.CharField(max_length=80)
    licence = models.CharField(max_length=80, blank=True)
    gated = models.BooleanField(default=False)
    files = models.JSONField()
    weights = models.CharField(
        max_length=64, db_index=True, default="", help_text="Their fingerprint."
    )
    checked_at = models.DateTimeField(default=timezone.now)
    unavailable_since = models.DateTimeField(null=True)
    counted = models.BooleanField(
        default=True, help_text="False while `parameters` is the Hub's count, buffers and all."
    )
    expanded_from = models.CharField(max_length=10, blank=True, help_text="FP8 or MXFP4.")
    private = models.BooleanField(default=False, help_text="It has never been seen in public.")

    permanent = Permanent(
        but=("gated", "checked_at", "unavailable_since", "parameters", "counted", "private")
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["hub_id", "revision"], name="one_model_a_commit"),
            models.CheckConstraint(condition=Q(parameters__gt=0), name="model_has_parameters"),
        ]

    def __str__(self) -> str:
        return self.hub_id

    @cached_property
    def spec(self) -> PinnedModel:
        return PinnedModel(id=self.hub_id, revision=self.revision, files=self.files)

    @property
    def is_public(self) -> bool:
        return not self.private and self.unavailable_since is None

    @property
    def fetched(self) -> frozenset[ModelFile]:
        """What a worker fetches, which is the same for a copy under another name."""
        return frozenset(self.spec.files)


class Namespace(models.Model):
    """The `acme` of `acme/model`, in small letters, which an organisation has proved its own."""

    name = models.CharField(max_length=100, primary_key=True)
    organisation = models.ForeignKey(Organisation, models.PROTECT, related_name="namespaces")
    proved_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name
