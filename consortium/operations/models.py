from django.db import models


class Pulse(models.Model):
    """The one row that says when the tick last ran, and which of its steps failed."""

    at = models.DateTimeField()
    failed = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"tick at {self.at}"
