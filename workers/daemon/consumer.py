"""The Celery side of a worker: one queue, one task, no results."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from celery import Celery
from celery.worker import state
from kombu import Queue
from kombu.exceptions import KombuError
from sqlalchemy.exc import DBAPIError

from consortium.spec.errors import Refusal
from consortium.spec.queue import TASK, queue_of
from workers.daemon.machine import Machine


def celery_app(broker_url: str, machine: Machine) -> Celery:
    app = Celery("consortium-worker", broker=broker_url, fixups=[])
    app.set_default()  # The pool's threads look tasks up in the default app.
    app.conf.update(
        accept_content=["json"],
        task_default_queue=queue_of(machine.id),
        task_ignore_result=True,
        # A late acknowledgement would have the broker deliver a long run a second time. The
        # lease does that job instead.
        task_acks_late=False,
        worker_prefetch_multiplier=1,
        # Whoever can write to the broker must not be able to steer or stop other workers.
        worker_enable_remote_control=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
    )
    if broker_url.startswith("redis"):
        app.conf.broker_transport_options = {
            "socket_keepalive": True,
            "health_check_interval": 25,
            # An acknowledgement that cannot reach Redis would keep its place among the prefetched
            # messages for good, and no other would be fetched. This way it needs no Redis.
            "ack_emulation": False,
        }
    try:
        app.connection().get_transport_cls()
    except (KombuError, KeyError, ValueError):
        raise Refusal("CELERY_BROKER_URL should look like redis://HOST:6379/0.") from None
    if broker_url.startswith("sqla"):
        _create_queue(app)

    @app.task(name=TASK, shared=False)
    def take(run: str, device: str) -> None:
        machine.take(str(run), str(device))

    return app


def _create_queue(app: Celery) -> None:
    """Before the site hears of this machine, and creates the queue too by sending to it.

    On the embedded broker, the loser of that race gets an error that would stop Celery for good.
    """
    with suppress(DBAPIError), app.connection() as connection:
        Queue(app.conf.task_default_queue).queue_declare(channel=connection.default_channel)


@contextmanager
def consuming(app: Celery, devices: int) -> Iterator[threading.Thread]:
    """Celery runs in a thread, so that signals and the order of shutdown are ours.

    Its pool is of threads too: all that one does is wait for a child process.
    """
    worker = app.WorkController(
        pool="threads",
        concurrency=devices,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    thread = threading.Thread(target=worker.start, name="celery", daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        state.should_stop = 0  # type: ignore[assignment]  # Celery reads an exit status here.
        thread.join(1)
