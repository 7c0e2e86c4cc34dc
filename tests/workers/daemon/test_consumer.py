import multiprocessing
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from celery import Celery
from redis import Redis

from consortium.spec.queue import TASK, queue_of
from tests.support.servers.services import redis_server, wait_until
from workers.daemon.consumer import celery_app, consuming

pytestmark = pytest.mark.slow
MACHINE = "0" * 32


def consume(url, taken, may_finish):
    def take(run, _device):
        taken.put(run)
        may_finish.wait()

    with consuming(celery_app(url, SimpleNamespace(id=MACHINE, take=take)), devices=1) as thread:
        thread.join()


@pytest.mark.timeout(120)
def test_a_message_held_while_redis_dies_does_not_stop_the_next_from_coming():
    spawn = multiprocessing.get_context("spawn")
    taken, may_finish = spawn.Queue(), spawn.Event()
    with redis_server() as redis:

        def send(run):
            with Celery(broker=redis.url, set_as_current=False, fixups=[]) as app:
                app.send_task(TASK, [run, "cpu"], queue=queue_of(MACHINE))

        worker = spawn.Process(target=consume, args=(redis.url, taken, may_finish), daemon=True)
        worker.start()
        try:
            send("1")
            assert taken.get(timeout=60) == "1"
            send("2")
            wait_until(lambda: not Redis.from_url(redis.url).llen(queue_of(MACHINE)), "delivery")
            redis.kill()
            may_finish.set()
            assert taken.get(timeout=30) == "2"
            time.sleep(3)  # Celery acknowledges on a later turn of its loop.
            redis.start()
            send("3")
            assert taken.get(timeout=30) == "3"
        finally:
            worker.kill()


def test_the_embedded_queue_exists_before_the_site_could_race_to_create_it(tmp_path, monkeypatch):
    monkeypatch.setattr(Celery, "set_default", lambda _: None)
    celery_app(f"sqla+sqlite:///{tmp_path}/broker", SimpleNamespace(id=MACHINE))
    with closing(sqlite3.connect(tmp_path / "broker")) as broker:
        assert broker.execute("SELECT name FROM kombu_queue").fetchall() == [(queue_of(MACHINE),)]
