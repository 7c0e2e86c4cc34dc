from functools import cached_property

from django.db import models
from django.utils import timezone

from consortium.permanence import Permanent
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

    @cached_property
    def spec(self) -> task.FrozenTask:
        return task.FrozenTask.model_validate(self.record)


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
