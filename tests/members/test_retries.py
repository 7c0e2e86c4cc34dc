"""A row that fails is put off, and holds up no other."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.members import retries
from consortium.members.models import OutboxMail, Retry

pytestmark = pytest.mark.django_db


@pytest.fixture
def letters():
    OutboxMail.objects.bulk_create(OutboxMail(subject=subject) for subject in ("bad", "good"))
    return OutboxMail.objects.order_by("pk")


def shred(letter):
    OutboxMail.objects.filter(pk=letter.pk).delete()
    if letter.subject == "bad":
        raise ValueError("It jams.\0")


def test_a_row_that_fails_is_undone_alone(letters):
    (error,) = retries.each_act("Shredding", letters, shred)
    assert [letter.subject for letter in letters.all()] == ["bad"]
    assert (type(error), "It jams" in Retry.objects.get().cause) == (ValueError, True)


def test_the_delay_grows_to_a_limit_and_success_ends_it(letters):
    delays = []
    for _ in range(10):
        assert retries.each_act("Shredding", letters, shred)
        delays.append(round((Retry.objects.get().due_at - timezone.now()).total_seconds()))
        if delays[-1]:
            assert not retries.each_act("Shredding", letters, shred), "it is not due"
        Retry.objects.update(due_at=timezone.now())
    assert delays == [0, 5, 10, 20, 40, 80, 160, 320, 600, 600]
    letters.update(subject="mended")
    retries.each_act("Shredding", letters, shred)
    assert not letters.exists() and not Retry.objects.exists()


def test_rows_that_are_put_off_leave_their_places_to_others(letters):
    for _ in range(3):
        retries.each("Shredding", letters, shred, most=1, within=global_lock)
    assert [letter.subject for letter in letters.all()] == ["bad"]


def test_a_row_that_cannot_even_be_read_fails_alone(letters):
    unreadable = "0001-12-31 23:00:00+00 BC" if connection.vendor == "postgresql" else "0-0-0 0:0"
    with connection.cursor() as cursor:
        query = "UPDATE members_letter SET due_at = %s WHERE subject = 'bad'"
        cursor.execute(query, [unreadable])
    retries.each_act("Shredding", letters, shred)
    assert list(letters.values_list("subject", flat=True)) == ["bad"]


def test_a_retry_whose_work_is_no_longer_wanted_is_forgotten():
    for subject, minutes in (("wanted", 1), ("unwanted", 60)):
        Retry.objects.create(subject=subject, due_at=timezone.now() - timedelta(minutes=minutes))
    retries.forget_unwanted()
    assert Retry.objects.get().subject == "wanted"
