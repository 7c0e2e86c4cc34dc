import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from consortium.core.choices import NamedChoices
from consortium.core.triggers import Permanent
from consortium.members.models import Delegate, Organisation
from consortium.results.models import Result
from consortium.runs.models import HubModel, Run
from consortium.suites.models import SuiteVersion, Task


class Preview(models.Model):
    """An organisation's private look at a model. What it forecast is never revised."""

    class State(NamedChoices):
        SELECTING = "selecting"
        TESTING = "testing"
        FINISHED = "finished"
        FAILED = "failed"
        CANCELLED = "cancelled"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    suite = models.ForeignKey(SuiteVersion, models.PROTECT, related_name="previews")
    organisation = models.ForeignKey(Organisation, models.PROTECT, related_name="previews")
    delegate = models.ForeignKey(Delegate, models.PROTECT, related_name="previews")
    model = models.ForeignKey(HubModel, models.PROTECT, related_name="previews")
    state = models.CharField(max_length=10, choices=State, default=State.SELECTING, db_index=True)
    fault = models.CharField(max_length=16, choices=Run.Fault, blank=True)
    cause = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    ratio = models.FloatField(null=True, help_text="The forecast, if one could be made.")
    low = models.FloatField(null=True)
    high = models.FloatField(null=True)
    extrapolated = models.BooleanField(default=False)
    learned_from = models.PositiveIntegerField(default=0, help_text="Published models.")
    held_out_error = models.FloatField(null=True)

    seconds = models.FloatField(null=True, help_text="For which it held devices.")
    full_seconds = models.FloatField(null=True, help_text="Expected of an official run on them.")
    result = models.ForeignKey(Result, models.PROTECT, null=True, related_name="previews")

    permanent = Permanent("{row}.state = 'finished'", but=("result",))

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["suite", "organisation", "model"],
                condition=Q(state__in=["selecting", "testing"]),
                name="one_open_preview_a_model",
            )
        ]

    def __str__(self) -> str:
        return self.model.hub_id


OPEN = (Preview.State.SELECTING, Preview.State.TESTING)


class TaskEstimate(models.Model):
    """A preview's part in one task. Its plan names the items, and is shown to nobody."""

    preview = models.ForeignKey(Preview, models.PROTECT, related_name="estimates")
    task = models.ForeignKey(Task, models.PROTECT, related_name="+")
    run = models.ForeignKey(Run, models.PROTECT, related_name="estimates")
    plan = models.JSONField()

    pool_size = models.PositiveIntegerField(null=True)
    score = models.FloatField(null=True)
    low = models.FloatField(null=True)
    high = models.FloatField(null=True)
    cautions = models.JSONField(default=list)
    official_score = models.FloatField(null=True, help_text="The direct score, once published.")

    permanent = Permanent("{row}.score IS NOT NULL", but=("official_score",))

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(fields=["preview", "task"], name="one_estimate_a_task")
        ]

    def __str__(self) -> str:
        return f"{self.task} in the preview of {self.preview}"
