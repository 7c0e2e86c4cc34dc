from django.db import models
from django.utils import timezone

from consortium.results.models import Result
from consortium.suites.models import SuiteVersion


class Board(models.Model):
    """A ranking: a suite version's, once its reference has scores, or an imported table's."""

    suite = models.OneToOneField(SuiteVersion, models.PROTECT, null=True, related_name="board")
    slug = models.CharField(max_length=60, unique=True)
    title = models.CharField(max_length=120)
    source = models.TextField(blank=True, help_text="Where an imported table comes from.")
    basis = models.JSONField()
    standings = models.JSONField()
    stamp = models.CharField(max_length=32, help_text="Changes whenever the standings do.")
    tally = models.CharField(max_length=200, help_text="The results that they were drawn from.")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.title


class Summary(models.Model):
    """What is worked out once for a result, or for a row of an imported table."""

    board = models.ForeignKey(Board, models.CASCADE, related_name="summaries")
    result = models.OneToOneField(Result, models.PROTECT, null=True, related_name="summary")
    key = models.CharField(max_length=200, help_text="The result's id, or the row's name.")
    figures = models.JSONField()
    replicates = models.BinaryField(null=True)

    class Meta:
        verbose_name_plural = "summaries"
        constraints = [models.UniqueConstraint(fields=["key", "board"], name="one_summary_a_key")]

    def __str__(self) -> str:
        return self.key
