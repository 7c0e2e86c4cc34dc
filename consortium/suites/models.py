import secrets
from functools import cached_property

from django.db import models
from django.utils import timezone

from consortium.core.choices import NamedChoices
from consortium.core.triggers import Permanent
from consortium.members.models import Delegate, Organisation
from consortium.spec import protocol, task


class StoredRecord(models.Model):
    """A record of the specification, kept under its digest."""

    digest = models.CharField(max_length=64, unique=True)
    name = models.CharField(max_length=60)
    record = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name


class Task(StoredRecord):
    """A definition with its frozen items. Changing either makes another task."""

    # One that nothing came of is swept away. Foreign keys keep any that a version or a run holds.
    permanent = Permanent(removable=True)

    @cached_property
    def spec(self) -> task.FrozenTask:
        return task.FrozenTask.model_validate(self.record)

    @property
    def is_sealed(self) -> bool:
        return bool(self.spec.definition.sealed) and not hasattr(self, "opening")


class Opening(models.Model):
    """The end of a task's secrecy: its items, its salt and all outputs on it are public."""

    task = models.OneToOneField(Task, models.PROTECT, related_name="opening")
    created_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent()

    def __str__(self) -> str:
        return f"opening of {self.task}"


class RowSecret(models.Model):
    """Keys the fingerprints of rows, so that none confirms a guess. It never changes."""

    secret = models.CharField(max_length=64, default=secrets.token_hex)

    permanent = Permanent()

    def __str__(self) -> str:
        return "the secret of the rows"


class TaskRows(models.Model):
    """The fingerprints of the source rows in each split of a task, as `row_keys` packs them."""

    task = models.OneToOneField(Task, models.CASCADE, related_name="rows")
    train = models.BinaryField()
    validation = models.BinaryField()
    test = models.BinaryField()

    permanent = Permanent(removable=True)

    def __str__(self) -> str:
        return f"rows of {self.task}"


class Overlap(models.Model):
    """Some of a sealed task's test rows stand in another task too, in any of its splits."""

    sealed = models.ForeignKey(Task, models.CASCADE, related_name="overlaps")
    other = models.ForeignKey(Task, models.CASCADE, related_name="borrowings")

    permanent = Permanent(removable=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["sealed", "other"], name="overlaps_once")]

    def __str__(self) -> str:
        return f"{self.other} has test rows of {self.sealed}"


class Keeper(models.Model):
    """An organisation that may read a sealed task's test items: its proposer, or a custodian."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="keepers")
    organisation = models.ForeignKey(Organisation, models.PROTECT, related_name="+")
    proposed = models.BooleanField(default=False, help_text="Then its affiliates may read too.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "organisation"], name="keeps_once")]

    def __str__(self) -> str:
        return f"{self.organisation} keeps {self.task}"


class SealedAccess(models.Model):
    """An organisation whose bloc has seen a task's test items while they were sealed."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="accesses")
    organisation = models.ForeignKey(Organisation, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent(removable=True)

    class Meta:
        db_table = "suites_sighting"
        constraints = [models.UniqueConstraint(fields=["task", "organisation"], name="sees_once")]

    def __str__(self) -> str:
        return f"{self.organisation} has seen {self.task}"


class Protocol(StoredRecord):
    @cached_property
    def spec(self) -> protocol.Protocol:
        return protocol.Protocol.model_validate(self.record)


class SuiteVersionQuerySet(models.QuerySet["SuiteVersion"]):
    def released(self) -> "SuiteVersionQuerySet":
        """Newest first."""
        return self.exclude(released_at=None).order_by("-released_at", "-pk")

    def open(self) -> "SuiteVersionQuerySet":
        return self.released().exclude(closes_at__lte=timezone.now())


class SuiteVersion(models.Model):
    """A draft until it is released; after that only the day on which it closes can change."""

    slug = models.CharField(max_length=60, unique=True)
    title = models.CharField(max_length=120)
    description = models.TextField(blank=True)
    is_demonstration = models.BooleanField(default=False)
    protocol = models.ForeignKey(Protocol, models.PROTECT)
    tasks = models.ManyToManyField(Task, through="SuiteTask", related_name="suites")
    reference_id = models.CharField(max_length=200)
    reference_revision = models.CharField(max_length=40)
    floor = models.FloatField(default=0.01)
    peak_rates = models.JSONField(default=list)
    previous = models.ForeignKey("self", models.PROTECT, null=True, related_name="successors")
    digest = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    released_at = models.DateTimeField(null=True)
    closes_at = models.DateTimeField(null=True)

    objects = SuiteVersionQuerySet.as_manager()
    permanent = Permanent("{row}.released_at IS NOT NULL", but=("closes_at",))

    def __str__(self) -> str:
        return self.title

    @property
    def is_open(self) -> bool:
        closed = self.closes_at is not None and self.closes_at <= timezone.now()
        return self.released_at is not None and not closed

    def ordered_tasks(self) -> list[Task]:
        entries = self.entries.select_related("task").order_by("position")
        return [entry.task for entry in entries]


class SuiteTask(models.Model):
    suite = models.ForeignKey(SuiteVersion, models.CASCADE, related_name="entries")
    task = models.ForeignKey(Task, models.PROTECT)
    position = models.PositiveIntegerField()

    permanent = Permanent(
        "EXISTS (SELECT 1 FROM suites_suiteversion"
        " WHERE id = {row}.suite_id AND released_at IS NOT NULL)",
        closed=True,
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["suite", "task"], name="task_once_a_suite")]

    def __str__(self) -> str:
        return f"{self.task} in {self.suite}"


class PendingBlob(models.Model):
    """A stored file that is removed if nothing holds it when it is due."""

    name = models.CharField(max_length=200, primary_key=True)
    stored_at = models.DateTimeField()
    due_at = models.DateTimeField(db_index=True)

    class Meta:
        db_table = "suites_deposit"

    def __str__(self) -> str:
        return self.name


class Upload(models.Model):
    """A proposal or an amendment whose task has yet to be frozen, outside any request."""

    class State(NamedChoices):
        WAITING = "waiting"
        DONE = "done"
        REFUSED = "refused"

    delegate = models.ForeignKey(Delegate, models.PROTECT, related_name="+")
    kind = models.CharField(max_length=20)
    terms = models.JSONField()
    files = models.JSONField(help_text="The digest of each file, by its name.")
    proposal_number = models.PositiveIntegerField(null=True, help_text="What it amends, or made.")
    amends_revision = models.PositiveIntegerField(null=True)
    state = models.CharField(max_length=7, choices=State, default=State.WAITING)
    cause = models.TextField(blank=True)
    file = models.TextField(blank=True, help_text="The one that is being read.")
    rows = models.PositiveIntegerField(default=0)
    at_least = models.PositiveIntegerField(default=0)
    attempts = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    not_before = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"upload {self.pk}"

    def get_absolute_url(self) -> str:
        return f"/proposals/uploads/{self.pk}/"
