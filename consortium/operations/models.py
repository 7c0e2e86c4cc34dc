from django.db import models


class TickStatus(models.Model):
    """The one row that says when the tick last ran, and which of its steps failed."""

    at = models.DateTimeField()
    failed = models.JSONField(default=list)

    class Meta:
        db_table = "operations_pulse"

    def __str__(self) -> str:
        return f"tick at {self.at}"
