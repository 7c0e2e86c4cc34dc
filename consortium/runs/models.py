import uuid
from functools import cached_property
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from consortium.core import times
from consortium.core.triggers import Permanent
from consortium.members.models import Delegate, Organisation
from consortium.spec import peak
from consortium.spec.job import ModelFile, PinnedModel
from consortium.spec.release import UNRECORDED_PROCEDURE, UNRECORDED_RELEASE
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


class QueueState(models.Model):
    """The one row about the queue as a whole. Until it is written, its defaults hold."""

    paused_at = models.DateTimeField(null=True)
    notice = models.CharField(max_length=300, blank=True, help_text="Why it is paused.")
    heard_at = models.DateTimeField(null=True, help_text="When any worker last got through.")
    resumed_at = models.DateTimeField(null=True, help_text="When the last outage ended.")

    def __str__(self) -> str:
        return "the queue"

    @classmethod
    def read(cls) -> "QueueState":
        return cls.objects.first() or cls()

    @classmethod
    def write(cls, **changes: Any) -> None:
        cls.objects.update_or_create(pk=1, defaults=changes)


class Worker(models.Model):
    name = models.CharField(max_length=60, unique=True)
    token_digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True)
    trusted = models.BooleanField(
        default=False, help_text="It may be given sealed tasks, and held or private models."
    )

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
    release = models.CharField(max_length=40, default=UNRECORDED_RELEASE)
    procedure = models.PositiveIntegerField(default=UNRECORDED_PROCEDURE)
    unfit = models.CharField(max_length=200, blank=True, help_text="What its self-check says.")
    reads = models.JSONField(default=dict, help_text="Of each private repository, whether it can.")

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

    class Awaited(models.TextChoices):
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

    class Outcome(models.TextChoices):
        DONE = "done"
        MODEL = "model", "The model failed"
        INFRASTRUCTURE = "infrastructure", "A fault of ours"
        MEMORY = "memory", "Out of memory"
        TIME = "time", "Out of time"
        HUB = "hub", "The Hub did not deliver"
        RELEASED = "released", "Handed back"
        LOST = "lost", "The worker was lost"
        CANCELLED = "cancelled"

    run = models.ForeignKey(Run, models.PROTECT, related_name="attempts")
    number = models.PositiveIntegerField()
    device = models.ForeignKey(Device, models.PROTECT, related_name="attempts")
    process = models.CharField(max_length=32)
    started_at = models.DateTimeField(default=timezone.now)
    lease_until = models.DateTimeField()
    excused_until = models.DateTimeField(
        null=True, help_text="A lease that runs out by then was cut short by the server."
    )
    excused = models.BooleanField(default=False, help_text="It ended through the server's fault.")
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

    @property
    def doing(self) -> str:
        return "out of contact" if self.lease_until <= timezone.now() else self.phase or "starting"


def learning_rates(suite: SuiteVersion, *, with_peak: bool) -> list[float]:
    """What a submission is run at. A base result is a list of one: the protocol's own rate."""
    protocol = suite.protocol.spec
    others = peak.other_rates(protocol, suite.peak_rates) if with_peak else []
    return [protocol.optimiser.learning_rate, *others]


class Submission(models.Model):
    """A request to rank a model. The consortium's own, for a reference, has no organisation."""

    class State(models.TextChoices):
        CHECKING = "checking", "Waiting for the Hub"
        REFUSED = "refused"
        QUEUED = "queued"
        FINISHED = "finished"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Waiver(models.TextChoices):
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
