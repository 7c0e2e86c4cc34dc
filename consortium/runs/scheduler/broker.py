"""Telling a machine, through Celery, that a run is on offer to one of its devices."""

import logging
from collections.abc import Sequence
from functools import cache

from celery import Celery
from django.conf import settings

from consortium.runs.models import Device
from consortium.spec.queue import TASK, queue_of

logger = logging.getLogger(__name__)


@cache
def _app(url: str) -> Celery:
    app = Celery("consortium-dispatch", broker=url, fixups=[], set_as_current=False)
    if url.startswith("redis"):
        app.conf.broker_transport_options = {"socket_connect_timeout": 2, "socket_timeout": 2}
    return app


def announce(devices: Sequence[Device]) -> None:
    """Never raises or waits long: the reply to the machine's next check-in has the offer too."""
    if not (devices := [device for device in devices if not device.polls]):
        return
    app = _app(settings.CELERY_BROKER_URL)
    try:
        with app.connection_for_write(settings.CELERY_BROKER_URL) as connection:
            connection.ensure_connection(max_retries=0)
            for device in devices:
                app.send_task(
                    TASK,
                    args=(str(device.offer_id), device.name),
                    queue=queue_of(device.machine),
                    connection=connection,
                    retry=False,
                    ignore_result=True,
                )
    except Exception as error:  # Each transport has errors of its own.
        runs = [device.offer_id for device in devices]
        logger.warning("the broker took no message", extra={"runs": runs, "error": repr(error)})
