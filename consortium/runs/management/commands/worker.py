from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from consortium.runs import routing, workers
from consortium.runs.models import Worker
from consortium.spec.errors import Refusal


class Command(BaseCommand):
    help = "Enrol, list and revoke workers."

    def add_arguments(self, parser: ArgumentParser) -> None:
        acts = parser.add_subparsers(dest="act", required=True)
        acts.add_parser("add", help="enrol a worker and print its token, once").add_argument("name")
        acts.add_parser("list", help="each worker with its devices")
        acts.add_parser("revoke", help="end its token and requeue its runs").add_argument("name")

    def handle(self, *_: Any, act: str, name: str = "", **__: Any) -> None:
        if act == "add":
            self.stdout.write(workers.enrol(name)[1])
        elif act == "list":
            self._list()
        elif worker := Worker.objects.filter(name=name).first():
            workers.revoke(worker)
            self.stdout.write(f"Revoked {worker}. `consortium worker_output` lists what it ran.")
        else:
            raise Refusal(f"There is no worker called {name!r}; see `consortium worker list`.")

    def _list(self) -> None:
        known, present = list(routing.known_devices()), set(routing.present_devices())
        for worker in Worker.objects.order_by("name"):
            self.stdout.write(f"{worker} (revoked)" if worker.revoked_at else str(worker))
            for device in (each for each in known if each.worker_id == worker.pk):
                state = device.paused or "online" if device in present else "offline"
                memory = f"{device.memory_bytes / routing.GIB:.0f} GiB"
                self.stdout.write(f"  {device.name}  {device.description}  {memory}  {state}")
