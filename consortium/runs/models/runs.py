"""A run, its attempts and its gradings."""

from datetime import timedelta

from django.db import models
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from consortium.core.choices import NamedChoices
from consortium.core.triggers import Permanent
from consortium.members.models import Organisation
from consortium.runs.models.hub import HubModel
from consortium.runs.models.workers import Device, Worker
from consortium.suites.models import Protocol, SuiteVersion, Task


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

    class Mode(NamedChoices):
        TRAIN = "train"
        DIRECT = "direct"
        RETEST = "retest"

    class State(NamedChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Fault(NamedChoices):
        MODEL = "model"
        INFRASTRUCTURE = "infrastructure"

    class Awaited(NamedChoices):
        HUB = "hub"
        SERVER = "server"

    UNFINISHED = (State.QUEUED, State.RUNNING)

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
    secret_to = models.ForeignKey(
        Organisation,
        models.PROTECT,
        null=True,
        related_name="+",
        help_text="No other may share it or learn of it, and only trusted workers do it.",
    )
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    fault = models.CharField(max_length=16, choices=Fault, blank=True)
    cause = models.TextField(blank=True)
    can_pass = models.BooleanField(default=False, help_text="The cause is not in the files.")
    kept = models.BooleanField(default=False, help_text="More than submissions need it.")
    faults = models.PositiveIntegerField(default=0, help_text="Attempts that count to the cap.")
    delays = models.PositiveIntegerField(default=0, help_text="Attempts that met an outage.")
    not_before = models.DateTimeField(null=True)
    awaits = models.CharField(max_length=10, choices=Awaited, default=Awaited.HUB)
    held_for = models.CharField(max_length=32, blank=True, help_text="The machine with its work.")
    not_by = models.JSONField(default=list, help_text="The ids of workers that may not do it.")
    not_by_blocs = models.JSONField(default=list, help_text="Nor may these blocs' workers.")
    void_attempts = models.PositiveIntegerField(default=0, help_text="Their work was thrown away.")
    outlasted_seconds = models.FloatField(default=0, help_text="A stay found too short.")
    outgrew_bytes = models.PositiveBigIntegerField(default=0, help_text="Memory found too small.")

    worker = models.ForeignKey(Worker, models.PROTECT, null=True, related_name="runs")
    release = models.CharField(max_length=40, blank=True, help_text="That it ended under.")
    procedure = models.PositiveIntegerField(null=True)
    report = models.CharField(max_length=64, blank=True)
    adapter = models.CharField(max_length=64, blank=True)
    seconds = models.FloatField(null=True)
    grading = models.OneToOneField("Grading", models.PROTECT, null=True, related_name="+")
    discarded_at = models.DateTimeField(null=True, help_text="No longer trusted, so never reused.")

    # At a launch, a private model's runs pass to the public commit that has the same files.
    permanent = Permanent(
        "{row}.state = 'done'", but=("grading", "discarded_at", "model", "replicate", "secret_to")
    )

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

    def peak_rate(self, suite: SuiteVersion) -> float | None:
        """Its learning rate, unless it is one of that version's base runs."""
        is_base = self.protocol_id == suite.protocol_id
        return None if is_base else self.protocol.spec.optimiser.learning_rate

    def handed_on(self) -> "QuerySet[Attempt]":
        return self.attempts.filter(Attempt.HANDED_ON)

    def hands(self) -> set[int]:
        """The workers that have had a hand in it: the one that ended it, and any before."""
        earlier = () if self.original_id else self.handed_on().values_list("device__worker")
        return {worker for (worker,) in earlier} | ({self.worker_id} if self.worker_id else set())

    @property
    def is_models_fault(self) -> bool:
        return self.fault == self.Fault.MODEL and not self.can_pass


class Grading(models.Model):
    """A run's stored outputs under one grader. `marks` are grades, as `Grades.encode` has them.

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
    validation_score = models.FloatField(null=True, help_text="Release 0.1 did not note it.")
    commitments = models.CharField(max_length=64, blank=True, help_text="On a sealed task.")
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

    class Outcome(NamedChoices):
        DONE = "done"
        MODEL = "model", "The model failed"
        INFRASTRUCTURE = "infrastructure", "A fault of ours"
        MEMORY = "memory", "Out of memory"
        TIME = "time", "Out of time"
        HUB = "hub", "The Hub did not deliver"
        RELEASED = "released", "Handed back"
        LOST = "lost", "The worker was lost"
        CANCELLED = "cancelled"

    # Those whose work a later attempt may have gone on from.
    HANDED_ON = Q(checkpoint_step__isnull=False, number__gt=F("run__void_attempts"))

    run = models.ForeignKey(Run, models.PROTECT, related_name="attempts")
    number = models.PositiveIntegerField()
    device = models.ForeignKey(Device, models.PROTECT, related_name="attempts")
    process = models.CharField(max_length=32)
    kind = models.CharField(max_length=200, blank=True, help_text="Of its device, at the time.")
    parts = models.PositiveIntegerField(default=1, help_text="That device's GPUs or shares.")
    started_at = models.DateTimeField(default=timezone.now)
    heard_at = models.DateTimeField(default=timezone.now, help_text="Its worker's last word on it.")
    outages = models.DurationField(default=timedelta, help_text="How long no worker was heard.")
    lease_until = models.DateTimeField()
    excused_until = models.DateTimeField(
        null=True, help_text="A lease that runs out by then was cut short by the server."
    )
    excused = models.BooleanField(default=False, help_text="It ended through the server's fault.")
    phase = models.CharField(max_length=300, blank=True)
    fraction = models.FloatField(default=0)
    first_fraction = models.FloatField(null=True, help_text="Where it was when it first said.")
    checkpoint_step = models.PositiveIntegerField(null=True, help_text="Of the last that it sent.")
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

    @property
    def doing(self) -> str:
        return "out of contact" if self.lease_until <= timezone.now() else self.phase or "starting"
