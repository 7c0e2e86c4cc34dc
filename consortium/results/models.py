from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from consortium.core.choices import NamedChoices
from consortium.core.triggers import Permanent
from consortium.members.models import Organisation
from consortium.runs.models import Grading, HubModel, Run, Submission, Worker
from consortium.suites.models import SuiteVersion


class Reference(models.Model):
    """The scores, by task name, that a suite version's ratios are taken against."""

    suite = models.OneToOneField(SuiteVersion, models.PROTECT, related_name="reference")
    scores = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent()

    def __str__(self) -> str:
        return f"reference of {self.suite}"


class Standing(models.TextChoices):
    HELD = "held", "Held"
    REVIEW = "review", "Under review"
    WITHDRAWN = "withdrawn", "Withdrawn"
    RANKED = "ranked", "Published"
    REPEAT = "repeat", "Published, repeats an earlier result"
    SUPERSEDED = "superseded", "Superseded"
    NON_COMPLIANT = "non_compliant", "Non-compliant"
    DISPROVED = "disproved", "Disproved"


class AuditState(models.TextChoices):
    """What other workers have found of a result's runs."""

    UNCHECKED = "unchecked", "No other worker has checked it"
    CHECKED = "checked", "Another worker has checked it"
    DISPUTED = "disputed", "Another worker disputes it"


# The results that only their submitter sees. One that ended before the review began stays so.
_BEGAN = "submission__hold__review_began_at"
HELD = Q(published_at=None, submission__hold__isnull=False) & (
    Q((_BEGAN, None)) | Q(withdrawn_at__lte=F(_BEGAN))
)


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
    peak_ratio = models.FloatField(null=True)
    peak = models.JSONField(default=dict, help_text="Each task's chosen rate and its score.")
    supersedes = models.OneToOneField("self", models.PROTECT, null=True, related_name="correction")
    corrected_because = models.TextField(blank=True)

    created_at = models.DateTimeField(default=timezone.now)
    review_ends_at = models.DateTimeField(default=timezone.now)
    withdrawn_at = models.DateTimeField(null=True)
    withdrawn_because = models.TextField(blank=True)
    published_at = models.DateTimeField(null=True, db_index=True)
    unranked_at = models.DateTimeField(
        null=True, help_text="When it left the board: at publication, if it never stood there."
    )
    audit_state = models.CharField(
        max_length=10, choices=AuditState, default=AuditState.UNCHECKED, db_index=True
    )
    audit_state_at = models.DateTimeField(null=True, help_text="When that last changed.")

    permanent = Permanent(
        "{row}.published_at IS NOT NULL OR {row}.withdrawn_at IS NOT NULL",
        but=("unranked_at", "audit_state", "audit_state_at"),
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["suite", "model"],
                condition=Q(published_at__isnull=False, unranked_at=None),
                name="one_ranked_result_a_commit",
            ),
            models.CheckConstraint(
                condition=Q(published_at=None) | Q(withdrawn_at=None),
                name="withdrawal_ends_at_publication",
            ),
        ]

    def __str__(self) -> str:
        return self.id

    def get_absolute_url(self) -> str:
        return f"/results/{self.id}/"

    @property
    def is_held(self) -> bool:
        return Result.objects.filter(HELD, pk=self.pk).exists()

    @property
    def standing(self) -> Standing:
        if self.withdrawn_at:
            return Standing.WITHDRAWN
        if self.published_at is None:
            return Standing.HELD if self.is_held else Standing.REVIEW
        if self.unranked_at is None:
            return Standing.RANKED
        if hasattr(self, "correction"):
            return Standing.SUPERSEDED
        if hasattr(self, "mark"):
            return Standing.NON_COMPLIANT
        is_disproved = hasattr(self, "rerun") and self.rerun.disproved
        return Standing.DISPROVED if is_disproved else Standing.REPEAT

    def runs(self) -> models.QuerySet[Run]:
        return Run.objects.filter(gradings__results=self)

    def base_gradings(self) -> models.QuerySet[Grading]:
        base = self.gradings.filter(run__protocol=self.suite.protocol_id)
        return base.select_related("run__task")


Result.gradings.through.permanent = Permanent()  # type: ignore[attr-defined]


class NonCompliance(models.Model):
    """A finding that a published result breaks the rules, which takes it off the board."""

    result = models.OneToOneField(Result, models.PROTECT, related_name="mark")
    reason = models.TextField()
    of_weights = models.BooleanField(
        default=True, help_text="It was made for the model's weights, and so follows them."
    )
    created_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent()

    class Meta:
        db_table = "results_mark"

    def __str__(self) -> str:
        return f"mark on result {self.result_id}"

    def pass_to(self, twin: Result) -> "NonCompliance":
        """The copy goes no further, so lifting this one is enough for all later results."""
        source = self.result
        whose = f"{source.model}, submitted by {source.organisation or 'the consortium'}"
        reason = f"Result {source} ({whose}) has the same weights, and was marked: {self.reason}"
        return NonCompliance.objects.create(result=twin, reason=reason, of_weights=False)


class Rerun(models.Model):
    """A result that rests on discarded runs. The row lasts until their replacements are done."""

    result = models.OneToOneField(Result, models.PROTECT, related_name="rerun")
    reason = models.TextField()
    disproved = models.BooleanField(default=False, help_text="It is off the board meanwhile.")

    def __str__(self) -> str:
        return f"rerun of result {self.result_id}"


class Audit(models.Model):
    """A check of `run.original` by `run`. It bears on every result that the original serves."""

    class Reason(NamedChoices):
        RANDOM = "random", "Drawn at random"
        LEADER = "leader", "New leader"
        REFERENCE = "reference", "The reference model"
        ORDERED = "ordered", "Ordered by an operator"
        DISPUTE = "dispute", "To settle a dispute"
        SUSPECT = "suspect", "Its worker was outvoted"

    class Outcome(NamedChoices):
        PENDING = "pending", "Not finished"
        IDENTICAL = "identical", "Identical"
        WITHIN_TOLERANCE = "within_tolerance", "Within tolerance"
        DIFFERENT = "different", "Different"
        FAILED = "failed", "Could not be repeated"

    PASSING = (Outcome.IDENTICAL, Outcome.WITHIN_TOLERANCE)

    run = models.OneToOneField(Run, models.PROTECT, related_name="audit")
    reason = models.CharField(max_length=10, choices=Reason)
    outcome = models.CharField(
        max_length=20, choices=Outcome, default=Outcome.PENDING, db_index=True
    )
    finding = models.TextField(blank=True)
    agrees_with = models.ForeignKey(
        "self", models.PROTECT, null=True, help_text="Another worker's audit that did not pass."
    )
    concluded_at = models.DateTimeField(null=True)

    permanent = Permanent("{row}.concluded_at IS NOT NULL")

    def __str__(self) -> str:
        return f"audit {self.pk}"

    @property
    def passed(self) -> bool:
        return self.outcome in self.PASSING


class Outvoted(models.Model):
    """A worker that was on the losing side of a dispute over a run."""

    worker = models.ForeignKey(Worker, models.PROTECT, related_name="outvoted")
    run = models.ForeignKey(Run, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["worker", "run"], name="outvoted_once_a_run")
        ]

    def __str__(self) -> str:
        return f"{self.worker}, outvoted on {self.run}"


class Objection(models.Model):
    """A claim that a result breaks a rule. One that an audit raised has no organisation."""

    class Rule(NamedChoices):
        DECLARATION = "declaration", "All training on the suite's data is declared."
        TEST_ITEMS = "test_items", "The model has not been trained on the suite's test items."
        IDENTITY = "identity", "The model is what its name and its model card say it is."
        PROTOCOL = "protocol", "The runs followed the protocol."
        REPEATABLE = "repeatable", "The runs can be repeated within the protocol's tolerances."

    class State(NamedChoices):
        OPEN = "open", "Open"
        SECONDED = "seconded", "Put to the vote"
        UPHELD = "upheld", "Upheld"
        DISMISSED = "dismissed", "Not upheld"
        LAPSED = "lapsed", "Lapsed"
        WITHDRAWN = "withdrawn", "Withdrawn"
        MOOT = "moot", "Moot"

    result = models.ForeignKey(Result, models.PROTECT, related_name="objections")
    organisation = models.ForeignKey(
        Organisation, models.PROTECT, null=True, related_name="objections"
    )
    audit = models.ForeignKey(Audit, models.PROTECT, null=True, related_name="objections")
    rule = models.CharField(max_length=20, choices=Rule)
    grounds = models.TextField()
    delays_publication = models.BooleanField()
    answer = models.TextField(blank=True)
    seconded_by = models.ForeignKey(Organisation, models.PROTECT, null=True, related_name="+")
    state = models.CharField(max_length=10, choices=State, default=State.OPEN)
    created_at = models.DateTimeField(default=timezone.now)
    lapses_at = models.DateTimeField(null=True, help_text="One from an audit never lapses.")
    closed_at = models.DateTimeField(null=True, db_index=True)

    permanent = Permanent("{row}.closed_at IS NOT NULL")

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["result", "audit"],
                condition=Q(closed_at=None),
                name="one_open_objection_an_audit",
            ),
            models.CheckConstraint(
                condition=Q(organisation=None) ^ Q(audit=None), name="objection_has_one_source"
            ),
        ]

    def __str__(self) -> str:
        return f"objection {self.pk} to result {self.result_id}"

    def get_absolute_url(self) -> str:
        return f"/results/{self.result_id}/#objections"

    @property
    def is_open(self) -> bool:
        return self.closed_at is None


class SigningKey(models.Model):
    """The public half of a key. The private half is a file, and never enters the database."""

    fingerprint = models.CharField(primary_key=True, max_length=64)
    pem = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    retired_at = models.DateTimeField(null=True)

    permanent = Permanent(but=("retired_at",))

    def __str__(self) -> str:
        return self.fingerprint


class Disclosure(models.Model):
    """A result's manifest, byte for byte as signed. The copy for reviewers is not final."""

    result = models.OneToOneField(Result, models.PROTECT, related_name="disclosure")
    manifest = models.BinaryField()
    key = models.ForeignKey(SigningKey, models.PROTECT, related_name="disclosures")
    signature = models.BinaryField()
    final = models.BooleanField()

    permanent = Permanent("{row}.final")

    def __str__(self) -> str:
        return f"disclosure of result {self.result_id}"
