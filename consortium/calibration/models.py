import math
from functools import cached_property
from typing import Literal

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from consortium.calibration.data import METHODS, Fit, LinkData, fit
from consortium.core.triggers import Permanent
from consortium.runs.models import Grading, HubModel, Run
from consortium.suites.models import SuiteVersion


class PanelQuerySet(models.QuerySet["Panel"]):
    def newest(self) -> "PanelQuerySet":
        """Of these panels, each version's last revision."""
        later = self.filter(new=OuterRef("new"), revision__gt=OuterRef("revision"))
        return self.exclude(Exists(later))

    def in_force(self) -> "PanelQuerySet":
        """The panels whose link, or refusal, stands today. A revision takes over once it ends."""
        return self.exclude(link=None).newest().with_versions()

    def with_versions(self) -> "PanelQuerySet":
        return self.select_related("link", "old", "new")


class Panel(models.Model):
    """The models that run both a suite version and the one before it. A refit names another."""

    old = models.ForeignKey(SuiteVersion, models.PROTECT, related_name="+")
    new = models.ForeignKey(SuiteVersion, models.PROTECT, related_name="panels")
    revision = models.PositiveIntegerField()
    reason = models.TextField(help_text="Why this revision was named.")
    members = models.ManyToManyField(HubModel, related_name="panels")
    runs = models.ManyToManyField(Run, related_name="panels")
    named_at = models.DateTimeField(default=timezone.now)

    objects = PanelQuerySet.as_manager()
    permanent = Permanent()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["new", "revision"], name="one_panel_a_revision")
        ]

    def __str__(self) -> str:
        return f"{self.old.slug} to {self.new.slug}, revision {self.revision}"

    @property
    def status(self) -> Literal["running", "linked", "refused"]:
        if not hasattr(self, "link"):
            return "running"
        return "refused" if self.link.refusal else "linked"


class Link(models.Model):
    """What came of a panel: a link with its data, method and error, or the refusal of one."""

    panel = models.OneToOneField(Panel, models.PROTECT, related_name="link")
    record = models.JSONField()
    gradings = models.ManyToManyField(Grading, related_name="links")
    method = models.CharField(max_length=40)
    backward_error = models.FloatField(null=True, help_text="Leave-one-out, on the old scale.")
    forward_error = models.FloatField(null=True, help_text="Leave-one-out, on the new scale.")
    min_panel_size = models.PositiveIntegerField()
    max_error = models.FloatField()
    refusal = models.TextField(blank=True)
    frozen_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent()

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=~Q(refusal="")
                | Q(backward_error__isnull=False, forward_error__isnull=False),
                name="link_is_checked_or_refused",
            )
        ]

    def __str__(self) -> str:
        return str(self.panel)

    @cached_property
    def data(self) -> LinkData:
        return LinkData.model_validate(self.record)

    @cached_property
    def fitted(self) -> Fit | None:
        """The fit as it was frozen, by the method that it names.

        None if there was none, or if this release cannot make the same one: its estimates are then
        withheld, so that they never move.
        """
        if self.backward_error is None or self.forward_error is None or self.method not in METHODS:
            return None
        again = fit(self.data, self.method)
        pairs = (
            (again.backward.error, self.backward_error),
            (again.forward.error, self.forward_error),
        )
        return again if all(math.isclose(*pair, abs_tol=1e-6) for pair in pairs) else None

    @property
    def error(self) -> float | None:
        """Estimates go both ways, so the worse direction is the one that is judged."""
        if self.backward_error is None or self.forward_error is None:
            return None
        return max(self.backward_error, self.forward_error)
