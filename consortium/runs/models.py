import uuid
from functools import cached_property

from django.db import models
from django.db.models import Q
from django.utils import timezone

from consortium.members.models import Delegate, Organisation
from consortium.permanence import Permanent
from consortium.spec.job import PinnedModel
from consortium.suites.models import Protocol, SuiteVersion, Task


class HubModel(models.Model):
    """A Hub repository at one commit that intake has found fit to run."""

    hub_id = models.CharField(max_length=200)
    revision = models.CharField(max_length=40)
    parameters = models.PositiveBigIntegerField()
    architecture = models.CharField(max_length=80)
    licence = models.CharField(max_length=80, blank=True)
    gated = models.BooleanField(default=False)
    files = models.JSONField()
    checked_at = models.DateTimeField(default=timezone.now)
    unavailable_since = models.DateTimeField(null=True)

    permanent = Permanent(but=("gated", "checked_at", "unavailable_since"))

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


class Worker(models.Model):
    name = models.CharField(max_length=60, unique=True)
    token_digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class Device(models.Model):
    """What does one run at a time, as its machine last described it."""

    worker = models.ForeignKey(Worker, models.PROTECT, related_name="devices")
    machine = models.CharField(max_length=32)
    name = models.CharField(max_length=60)
    description = models.CharField(max_length=200)
    memory_bytes = models.PositiveBigIntegerField()
    most_parameters = models.PositiveBigIntegerField(null=True)

    process = models.CharField(max_length=32, help_text="Blank once the worker has left.")
    seen_at = models.DateTimeField(default=timezone.now)
    paused = models.CharField(max_length=200, blank=True, help_text="Why it takes no run.")
    offer = models.OneToOneField("Run", models.SET_NULL, null=True, related_name="offered_to")
    offered_at = models.DateTimeField(null=True)
    missed_offers = models.PositiveIntegerField(default=0)
    faults_in_a_row = models.PositiveIntegerField(default=0)
    rests_until = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["worker", "machine", "name"], name="one_device_a_name")
        ]

    def __str__(self) -> str:
        return f"{self.worker} {self.name}"

    @property
    def is_gpu(self) -> bool:
        return self.name.startswith("cuda")


class Purpose(models.TextChoices):
    """Why a run was first asked for, which decides whose turn it waits in."""

    SUBMISSION = "submission"
    REFERENCE = "reference"
    PILOT = "pilot"
    PANEL = "panel"
    AUDIT = "audit"
    PREVIEW = "preview"


class Run(models.Model):
    """One model on one task under one protocol and seed, shared by all who need exactly that."""

    class Mode(models.TextChoices):
        TRAIN = "train"
        DIRECT = "direct"
        RETEST = "retest"

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Fault(models.TextChoices):
        MODEL = "model"
        INFRASTRUCTURE = "infrastructure"

    model = models.ForeignKey(HubModel, models.PROTECT, related_name="runs")
    task = models.ForeignKey(Task, models.PROTECT, related_name="runs")
    protocol = models.ForeignKey(Protocol, models.PROTECT, related_name="runs")
    seed = models.PositiveIntegerField()
    mode = models.CharField(max_length=10, choices=Mode, default=Mode.TRAIN)
    questions = models.CharField(max_length=64, help_text="The snapshot that is tested.")
    subset = models.JSONField(null=True, help_text="Its positions in the test split, if not all.")
    replicate = models.PositiveIntegerField(default=0)
    original = models.ForeignKey("self", models.PROTECT, null=True, related_name="replicates")

    purpose = models.CharField(max_length=12, choices=Purpose)
    organisation = models.ForeignKey(Organisation, models.PROTECT, null=True, related_name="runs")
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    fault = models.CharField(max_length=16, choices=Fault, blank=True)
    cause = models.TextField(blank=True)
    kept = models.BooleanField(default=False, help_text="More than submissions need it.")
    faults = models.PositiveIntegerField(default=0, help_text="Attempts that count to the cap.")
    delays = models.PositiveIntegerField(default=0, help_text="Attempts that found the Hub down.")
    not_before = models.DateTimeField(null=True)
    outgrew_bytes = models.PositiveBigIntegerField(default=0, help_text="Memory found too small.")

    worker = models.ForeignKey(Worker, models.PROTECT, null=True, related_name="runs")
    report = models.CharField(max_length=64, blank=True)
    adapter = models.CharField(max_length=64, blank=True)
    seconds = models.FloatField(null=True)
    grading = models.OneToOneField("Grading", models.PROTECT, null=True, related_name="+")
    discarded_at = models.DateTimeField(null=True, help_text="No longer trusted, so never reused.")

    permanent = Permanent("{row}.state = 'done'", but=("grading", "discarded_at"))

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["model", "task", "protocol", "seed", "mode", "questions", "replicate"],
                name="one_run_a_content",
            ),
            models.CheckConstraint(
                condition=~Q(state="done") | Q(grading__isnull=False), name="done_run_is_graded"
            ),
        ]

    def __str__(self) -> str:
        return f"run {self.pk}"


class Grading(models.Model):
    """A run's stored outputs under one grader. Marks are one character an item, 1 for right.

    In a direct run, which trains nothing, the two passes are the same.
    """

    run = models.ForeignKey(Run, models.PROTECT, related_name="gradings")
    grader_version = models.PositiveIntegerField()
    score = models.FloatField()
    direct_score = models.FloatField()
    marks = models.TextField()
    direct_marks = models.TextField()
    metrics = models.JSONField()
    direct_metrics = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "grader_version"], name="one_grading_a_grader")
        ]

    def __str__(self) -> str:
        return f"grading {self.pk}"


class Attempt(models.Model):
    """One device's lease on a run. It is open until it has an outcome."""

    class Outcome(models.TextChoices):
        DONE = "done"
        MODEL = "model", "The model failed"
        INFRASTRUCTURE = "infrastructure", "The worker failed"
        MEMORY = "memory", "Out of memory"
        TIME = "time", "Out of time"
        HUB = "hub", "The Hub was down"
        RELEASED = "released", "Handed back"
        LOST = "lost", "The worker was lost"
        CANCELLED = "cancelled"

    run = models.ForeignKey(Run, models.PROTECT, related_name="attempts")
    number = models.PositiveIntegerField()
    device = models.ForeignKey(Device, models.PROTECT, related_name="attempts")
    process = models.CharField(max_length=32)
    started_at = models.DateTimeField(default=timezone.now)
    lease_until = models.DateTimeField()
    phase = models.CharField(max_length=300, blank=True)
    fraction = models.FloatField(default=0)
    log = models.TextField(blank=True)
    ended_at = models.DateTimeField(null=True, db_index=True)
    outcome = models.CharField(max_length=16, choices=Outcome, blank=True)
    cause = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "number"], name="attempts_in_order"),
            models.UniqueConstraint(
                fields=["run"], condition=Q(ended_at=None), name="one_open_attempt_a_run"
            ),
            models.UniqueConstraint(
                fields=["device"], condition=Q(ended_at=None), name="one_open_attempt_a_device"
            ),
        ]

    def __str__(self) -> str:
        return f"attempt {self.number} of run {self.run_id}"


class Submission(models.Model):
    """A request to rank a model. The consortium's own, for a reference, has no organisation."""

    class State(models.TextChoices):
        CHECKING = "checking", "Waiting for the Hub"
        REFUSED = "refused"
        QUEUED = "queued"
        FINISHED = "finished"
        FAILED = "failed"
        CANCELLED = "cancelled"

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
    runs = models.ManyToManyField(Run, related_name="submissions")
    state = models.CharField(max_length=10, choices=State, db_index=True)
    cause = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["suite", "organisation", "model"],
                condition=~Q(state="cancelled"),
                name="one_submission_a_model",
            ),
            models.UniqueConstraint(
                fields=["suite"], condition=Q(organisation=None), name="one_reference_a_suite"
            ),
        ]

    def __str__(self) -> str:
        return self.model.hub_id if self.model else self.requested

    @property
    def purpose(self) -> Purpose:
        return Purpose.SUBMISSION if self.organisation_id else Purpose.REFERENCE
