from django.db import models
from django.utils import timezone

from consortium.members.models import Organisation
from consortium.permanence import Permanent
from consortium.runs.models import Grading, HubModel, Submission
from consortium.suites.models import SuiteVersion


class Reference(models.Model):
    """The scores, by task name, that a suite version's ratios are taken against."""

    suite = models.OneToOneField(SuiteVersion, models.PROTECT, related_name="reference")
    scores = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent()

    def __str__(self) -> str:
        return f"reference of {self.suite}"


class Result(models.Model):
    """A finished submission's scores, by task name, and the gradings that they come from."""

    id = models.CharField(primary_key=True, max_length=20)
    submission = models.ForeignKey(Submission, models.PROTECT, related_name="results")
    suite = models.ForeignKey(SuiteVersion, models.PROTECT, related_name="results")
    model = models.ForeignKey(HubModel, models.PROTECT, related_name="results")
    organisation = models.ForeignKey(
        Organisation, models.PROTECT, null=True, related_name="results"
    )
    gradings = models.ManyToManyField(Grading, related_name="results")
    scores = models.JSONField()
    direct_scores = models.JSONField()
    ratio = models.FloatField()
    created_at = models.DateTimeField(default=timezone.now)
    published_at = models.DateTimeField(null=True, db_index=True)
    unranked_at = models.DateTimeField(
        null=True, help_text="When a correction or a non-compliance mark took it off the board."
    )

    permanent = Permanent("{row}.published_at IS NOT NULL", but=("unranked_at",))

    def __str__(self) -> str:
        return self.id
