from functools import cached_property

from django.db import models
from django.utils import timezone

from consortium.core.choices import NamedChoices
from consortium.core.triggers import Permanent
from consortium.members.models import Organisation
from consortium.results.models import Result, SigningKey
from consortium.runs.models import Hold
from consortium.spec.bundle.manifest import SELF_RUN
from consortium.spec.job import PinnedModel
from consortium.suites.models import SuiteVersion


class Delay(models.Model):
    """Why a release that was due did not publish its result, as its submitter has been told."""

    hold = models.ForeignKey(Hold, models.PROTECT, related_name="delays")
    released_at = models.DateTimeField()
    cause = models.TextField()

    def __str__(self) -> str:
        return f"delay of the {self.hold}"


class SelfRun(models.Model):
    """A vendor's own run of a version's public tasks. It is no `Result` and has no `Run`, so
    nothing that ranks, links or pools can come upon it.
    """

    class State(NamedChoices):
        UNVERIFIED = "unverified", SELF_RUN
        LAPSED = "lapsed", f"{SELF_RUN}, lapsed"
        CONFIRMED = "confirmed", "self-run, confirmed"
        CONTRADICTED = "contradicted", "self-run, contradicted"
        STRUCK = "struck", "self-run, struck by vote"
        WITHDRAWN = "withdrawn", "self-run, withdrawn"

    OPEN = (State.UNVERIFIED, State.LAPSED)

    id = models.CharField(primary_key=True, max_length=20)
    suite = models.ForeignKey(SuiteVersion, models.PROTECT, related_name="self_runs")
    organisation = models.ForeignKey(Organisation, models.PROTECT, related_name="self_runs")
    evidence = models.CharField(max_length=64, help_text="The digest of the archive's index.")
    name = models.CharField(max_length=200, help_text="What its submitter calls the model.")
    claimed = models.JSONField(help_text="The model, as the evidence pins it.")
    trained_on_suite = models.TextField(blank=True)
    runs = models.JSONField(help_text="By task name, as a manifest has them.")
    scores = models.JSONField()
    direct_scores = models.JSONField()
    ratio = models.FloatField(help_text="Over the tasks in `scores`.")
    created_at = models.DateTimeField(default=timezone.now)
    publish_after = models.DateTimeField(null=True, help_text="Without one it is not listed.")

    published_at = models.DateTimeField(null=True)
    lapses_at = models.DateTimeField(null=True)
    manifest = models.BinaryField(default=b"")
    signature = models.BinaryField(default=b"")
    key = models.ForeignKey(SigningKey, models.PROTECT, null=True, related_name="+")

    state = models.CharField(max_length=12, choices=State, default=State.UNVERIFIED)
    finding = models.TextField(blank=True)
    result = models.ForeignKey(Result, models.PROTECT, null=True, related_name="self_runs")
    compared_until = models.DateTimeField(help_text="No result published by then has its weights.")

    permanent = Permanent(
        "{row}.published_at IS NOT NULL", but=("state", "finding", "result", "compared_until")
    )

    class Meta:
        verbose_name = "self-run result"
        constraints = [
            models.UniqueConstraint(fields=["organisation", "evidence"], name="one_self_run_a_file")
        ]

    def __str__(self) -> str:
        return f"self-run result {self.pk}"

    def get_absolute_url(self) -> str:
        return f"/self-runs/{self.pk}/"

    @cached_property
    def model(self) -> PinnedModel:
        return PinnedModel.model_validate(self.claimed)

    @property
    def is_partial(self) -> bool:
        """Its version has sealed tasks, which it could not run."""
        return len(self.scores) < len(self.suite.reference.scores)

    @property
    def ratio_name(self) -> str:
        return "ratio over the public tasks" if self.is_partial else "ratio"
