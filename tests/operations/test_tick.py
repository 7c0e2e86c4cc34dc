"""Slow work delays no other kind of work, and no wait for the lock is long."""

import threading

import pytest
from django.db import connection

from consortium.core import lock
from consortium.core.lock import global_lock
from consortium.operations import tick
from consortium.operations.models import TickStatus
from tests.support.factories import bearer, make_delegate
from tests.support.servers.services import wait_until


@pytest.mark.django_db
def test_work_that_hangs_delays_only_its_own_kind(monkeypatch):
    done, answer = [], threading.Event()

    def hang():
        done.append("hang")
        answer.wait()

    monkeypatch.setattr(tick, "PROMPT", [lambda: done.append("prompt")])
    monkeypatch.setattr(tick, "ASIDE", {"mail": [hang], "Hub": [lambda: done.append("other")]})
    ticker = tick.Ticker()
    wait_until(lambda: ticker.tick() == [] and done.count("other") >= 3, "three rounds")
    assert (done.count("hang"), done.count("prompt") >= 3) == (1, True)

    monkeypatch.setattr(tick, "STUCK_AFTER_SECONDS", 0)
    ticker.tick()
    assert "the work on mail, which does not end" in TickStatus.objects.get().failed
    answer.set()
    ticker.finish(seconds=60)


def test_a_long_wait_for_the_lock_gives_503_and_changes_nothing(
    transactional_db, client, monkeypatch
):
    delegate = make_delegate()
    headers, held, over = bearer(delegate), threading.Event(), threading.Event()

    def hold():
        with global_lock():
            held.set()
            over.wait()
        connection.close()

    def invite():
        body = {"email": "new@b.example"}
        return client.post("/api/v1/account/invitations", body, "application/json", headers=headers)

    holder = threading.Thread(target=hold)
    holder.start()
    held.wait()
    monkeypatch.setattr(lock, "LONGEST_WAIT_SECONDS", 0.1)
    if connection.vendor == "sqlite":
        connection.cursor().execute("PRAGMA busy_timeout = 100")
    try:
        response = invite()
    finally:
        over.set()
        holder.join()
        connection.close()
    assert (response.status_code, response.json()["error"]["code"]) == (503, "busy")
    assert not delegate.organisation.invitations.exists()
    assert invite().status_code < 300
