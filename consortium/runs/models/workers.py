"""Workers, their devices, and the state of the queue as a whole."""

from functools import cached_property
from typing import Any

from django.db import models
from django.utils import timezone

from consortium.members.models import Organisation
from consortium.spec.queue import parts_of
from consortium.spec.release import UNRECORDED_PROCEDURE, UNRECORDED_RELEASE

# One GPU or share of a processor: its worker, its machine and its name there.
Part = tuple[int, str, str]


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
    organisation = models.ForeignKey(
        Organisation,
        models.PROTECT,
        null=True,
        related_name="workers",
        help_text="Whose machines these are, if not the consortium's own.",
    )

    def __str__(self) -> str:
        return self.name

    @property
    def bloc(self) -> int | None:
        return self.organisation.bloc if self.organisation else None


class Device(models.Model):
    """What does one run at a time, as its machine last described it.

    Devices that share a part, as cuda:0 and cuda:0,1 do, are never in use together.
    """

    worker = models.ForeignKey(Worker, models.PROTECT, related_name="devices")
    machine = models.CharField(max_length=32)
    name = models.CharField(max_length=60)
    description = models.CharField(max_length=200)
    memory_bytes = models.PositiveBigIntegerField()
    most_parameters = models.PositiveBigIntegerField(null=True)
    capability = models.FloatField(null=True, help_text="A GPU's compute capability.")
    on_demand = models.BooleanField(default=False, help_text="It is made of other devices' parts.")
    release = models.CharField(max_length=40, default=UNRECORDED_RELEASE)
    procedure = models.PositiveIntegerField(default=UNRECORDED_PROCEDURE)
    unfit = models.CharField(max_length=200, blank=True, help_text="What its self-check says.")
    reads = models.JSONField(default=dict, help_text="Of each private repository, whether it can.")

    process = models.CharField(max_length=32, help_text="Blank once the worker has left.")
    seen_at = models.DateTimeField(default=timezone.now)
    paused = models.CharField(max_length=200, blank=True, help_text="Why it takes no run.")
    said = models.CharField(max_length=64, blank=True, help_text="A digest of its last check-in.")
    polls = models.BooleanField(default=False, help_text="Its machine has no broker.")
    leaves_at = models.DateTimeField(null=True, help_text="When its time limit ends its work.")
    stay_seconds = models.FloatField(null=True, help_text="How long that was when it came.")
    offer = models.OneToOneField("Run", models.SET_NULL, null=True, related_name="offered_to")
    offered_at = models.DateTimeField(null=True)
    booked_by = models.ForeignKey("Run", models.SET_NULL, null=True, related_name="+")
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

    @property
    def kind(self) -> str:
        """Of each of its parts."""
        return self.description.removeprefix(f"{self.size} × ")

    @cached_property
    def parts(self) -> frozenset[Part]:
        return frozenset((self.worker_id, self.machine, part) for part in parts_of(self.name))

    @cached_property
    def size(self) -> int:
        return len(self.parts)
