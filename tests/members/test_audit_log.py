from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import IntegrityError, transaction

from consortium.core import triggers
from consortium.core.lock import global_lock
from consortium.members import audit_log
from consortium.members.models import AuditEntry
from consortium.spec.errors import Conflict
from consortium.spec.records import canonical_json, digest_of
from tests.support.races import at_once

pytestmark = pytest.mark.django_db


@pytest.fixture
def entries():
    details = {"text": "é\n ", "large": 1e22, "small": 1e-9, "nested": {"b": [1.0], "a": None}}
    return [
        audit_log.record(None, "act", str(n), sealed={"choice": "no"}, **details) for n in range(3)
    ]


def test_the_chain_holds_after_a_round_trip_through_the_database(entries):
    assert audit_log.check_chain() == (3, entries[-1].digest)


def test_an_outsider_can_check_the_chain_but_not_guess_what_is_sealed(client, entries):
    items = client.get("/api/v1/audit").json()["items"]
    previous = audit_log.GENESIS
    for item in items:
        assert item["previous"] == previous
        previous = item.pop("digest")
        assert digest_of(canonical_json(item)) == previous
    assert len({item["commitment"] for item in items}) == 3


def test_the_database_refuses_to_change_or_delete_an_entry(entries):
    for change in (lambda: AuditEntry.objects.update(act="x"), AuditEntry.objects.all().delete):
        with pytest.raises(IntegrityError, match="permanent"), transaction.atomic():
            change()


@pytest.mark.parametrize(
    ("tamper", "found"),
    [
        (lambda row: row.update(subject="other"), "entry 2 has been altered"),
        (lambda row: row.update(sealed={"choice": "yes"}), "entry 2 has been altered"),
        (lambda row: row.delete(), "entry 2 is missing"),
    ],
)
def test_tampering_behind_the_databases_back_is_named(entries, tamper, found):
    triggers.drop_triggers()
    tamper(AuditEntry.objects.filter(number=2))
    with pytest.raises(Conflict, match=found):
        call_command("check_audit_log")


def test_a_noted_digest_shows_a_log_cut_short(entries):
    output = StringIO()
    call_command("check_audit_log", includes=entries[-1].digest, stdout=output)
    assert output.getvalue().startswith("3 entries, unbroken")
    triggers.drop_triggers()
    AuditEntry.objects.filter(number=3).delete()
    with pytest.raises(CommandError, match="cut or rewritten"):
        call_command("check_audit_log", includes=entries[-1].digest)


def test_an_act_that_fails_leaves_no_entry():
    with pytest.raises(Conflict), global_lock():
        audit_log.record(None, "act", "undone")
        raise Conflict
    assert not AuditEntry.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_acts_at_once_make_one_chain():
    at_once(*[lambda: audit_log.record(None, "act", "racing")] * 8)
    assert audit_log.check_chain()[0] == 8
