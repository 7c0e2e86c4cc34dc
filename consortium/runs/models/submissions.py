"""A submission, its hold, and the log entries that wait for its launch."""

import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from consortium.core import times
from consortium.core.choices import NamedChoices
from consortium.core.triggers import Permanent
from consortium.members.models import Delegate, Organisation
from consortium.runs.models.hub import HubModel
from consortium.runs.models.runs import Purpose, Run
from consortium.spec import peak
from consortium.suites.models import SuiteVersion


def learning_rates(suite: SuiteVersion, *, with_peak: bool) -> list[float]:
    """What a submission is run at. A base result is a list of one: the protocol's own rate."""
    protocol = suite.protocol.spec
    others = peak.other_rates(protocol, suite.peak_rates) if with_peak else []
    return [protocol.optimiser.learning_rate, *others]


class Submission(models.Model):
    """A request to rank a model. The consortium's own, for a reference, has no organisation."""

    class State(NamedChoices):
        CHECKING = "checking", "Waiting for the Hub"
        REFUSED = "refused"
        QUEUED = "queued"
        FINISHED = "finished"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Waiver(NamedChoices):
        UNUSED = "unused", "It was cancelled before any worker had spent time on it."
        OUR_FAULT = "our_fault", "It was cancelled after a fault of ours had stopped it."
        OUTAGE = "outage", "It was cancelled while it waited for the Hub, or for our storage."

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    suite = models.ForeignKey(SuiteVersion, models.PROTECT, related_name="submissions")
    organisation = models.ForeignKey(
        Organisation, models.PROTECT, null=True, related_name="submissions"
    )
    delegate = models.ForeignKey(Delegate, models.PROTECT, null=True, related_name="submissions")
    requested = models.CharField(max_length=400, help_text="As asked for: id@revision.")
    model = models.ForeignKey(HubModel, models.PROTECT, null=True, related_name="submissions")
    trained_on_suite = models.TextField(
        blank=True, help_text="Any training on the suite's data, as the submitter declares it."
    )
    publish_after = models.DateTimeField(null=True)
    carried = models.BooleanField(default=False, help_text="The board names it while it runs.")
    peak = models.BooleanField(default=False, help_text="It is also run at the peak rates.")
    price = models.FloatField(default=1, help_text="Against the quota, unless it is waived.")
    waiver = models.CharField(max_length=10, choices=Waiver, blank=True)
    runs = models.ManyToManyField(Run, related_name="submissions")
    dropped_runs = models.ManyToManyField(
        Run, related_name="dropped_by", help_text="At a peak rate at which the model failed a task."
    )
    state = models.CharField(max_length=10, choices=State, db_index=True)
    cause = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["suite", "organisation", "model", "peak"],
                condition=~Q(state="cancelled"),
                name="one_submission_a_model",
            ),
            models.UniqueConstraint(
                fields=["suite"], condition=Q(organisation=None), name="one_reference_a_suite"
            ),
        ]
        indexes = [models.Index(fields=["suite"], condition=Q(carried=True), name="carried_over")]

    def __str__(self) -> str:
        return self.model.hub_id if self.model else self.requested

    def get_absolute_url(self) -> str:
        return f"/submissions/{self.pk}/"

    @property
    def purpose(self) -> Purpose:
        return Purpose.SUBMISSION if self.organisation_id else Purpose.REFERENCE

    @property
    def rates(self) -> list[float]:
        return learning_rates(self.suite, with_peak=self.peak)

    def lacking(self, rates: list[float]) -> list[float]:
        return [rate for rate in rates if rate not in self.rates]

    @property
    def is_published(self) -> bool:
        return self.results.exclude(published_at=None).exists()

    @property
    def is_held(self) -> bool:
        """From when its hold is placed until it is published."""
        return hasattr(self, "hold") and not self.is_published

    @property
    def secret_to(self) -> Organisation | None:
        return self.organisation if self.is_held else None


class Hold(models.Model):
    """A submission whose result only its submitter sees, until it says otherwise."""

    submission = models.OneToOneField(Submission, models.PROTECT, related_name="hold")
    review_opened_at = models.DateTimeField(null=True)  # The submitter's word, for the tick.
    review_began_at = models.DateTimeField(null=True, help_text="Members see results from then on.")
    released_at = models.DateTimeField(null=True, help_text="It may lie ahead.")
    public_name = models.CharField(max_length=400, blank=True, help_text="If not the tested one.")
    looked_at = models.DateTimeField(null=True, help_text="When the tick last asked the Hub.")
    cause = models.TextField(blank=True, help_text="Why the last look at the Hub did not do.")

    def __str__(self) -> str:
        return f"hold on submission {self.submission_id}"

    def wait(self) -> str:
        """What its publication waits for, on the submitter's side."""
        if self.released_at is None:
            return "The submitter has yet to release it."
        if self.released_at > timezone.now():
            return f"Its release is set for {times.in_words(self.released_at)}."
        return "It waits for a public commit with the files that were tested."


class DeferredEntry(models.Model):
    """An act on a held submission, which enters the public audit log when that is published."""

    submission = models.ForeignKey(Submission, models.PROTECT, related_name="deferred_entries")
    delegate = models.ForeignKey(Delegate, models.PROTECT, null=True, related_name="+")
    act = models.CharField(max_length=60)
    subject = models.CharField(max_length=200)
    sealed = models.JSONField()
    at = models.DateTimeField(default=timezone.now)

    permanent = Permanent(removable=True)

    def __str__(self) -> str:
        return f"{self.act} {self.subject}"
