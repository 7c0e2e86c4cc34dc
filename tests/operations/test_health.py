import pytest

from consortium.operations import tick
from tests.support.environment import free_port
from tests.support.factories import make_submission, make_suite

pytestmark = pytest.mark.django_db


def test_the_site_is_ready_without_its_broker_and_says_so(client, settings):
    settings.CELERY_BROKER_URL = f"redis://127.0.0.1:{free_port()}"
    assert tick.tick() == []
    response = client.get("/readyz")
    assert response.status_code == 200
    assert response.json()["checks"] == {
        "database": True,
        "storage": True,
        "broker": False,
        "tick": True,
    }


def test_a_failing_step_stops_no_other_and_shows_in_the_metrics(client, monkeypatch):
    def broken():
        raise RuntimeError

    done = []

    def after():
        done.append(True)

    monkeypatch.setattr(tick, "STEPS", [broken, after])
    assert (len(tick.tick()), done) == (1, [True])
    assert "consortium_tick_failed_steps 1.0" in client.get("/metrics").text


def test_metrics_count_runs_by_state(client):
    make_submission(make_suite(tasks=2))
    text = client.get("/metrics").text
    assert 'consortium_runs{state="queued"} 2.0' in text
    assert 'consortium_runs{state="done"} 6.0' in text
