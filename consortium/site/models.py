from django.db import models
from django.utils import timezone


class IdempotencyKey(models.Model):
    """That a form was sent, and what it was answered. Like a session, it is in no backup."""

    sending = models.CharField(max_length=64, primary_key=True)
    # The browser and the address, of which only the latest sending is remembered.
    channel = models.CharField(max_length=64, db_index=True)
    sent_at = models.DateTimeField(default=timezone.now, db_index=True)
    # Encrypted, and empty until there is one.
    answer = models.TextField(blank=True)

    class Meta:
        db_table = "site_receipt"

    def __str__(self) -> str:
        return self.sending
