from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from consortium.members.models import Organisation
from consortium.runs.execution import workers
from consortium.runs.models import Worker
from consortium.runs.scheduler import routing
from consortium.spec.errors import Refusal
from consortium.spec.terminal import printable


class Command(BaseCommand):
    help = "Enrol, list, trust and revoke workers."

    def add_arguments(self, parser: ArgumentParser) -> None:
        acts = parser.add_subparsers(dest="act", required=True)
        add = acts.add_parser("add", help="enrol a worker and print its token, once")
        assign = acts.add_parser("assign", help="say whose machines it runs on")
        for each in (add, assign):
            each.add_argument("name")
            each.add_argument(
                "--organisation",
                metavar="SLUG",
                help="whose machines these are (default: the consortium's own)",
            )
        acts.add_parser("list", help="each worker with its devices")
        acts.add_parser("trust", help="give it sealed tasks and held models").add_argument("name")
        acts.add_parser("distrust", help="give it no more of those").add_argument("name")
        acts.add_parser("revoke", help="end its token and requeue its runs").add_argument("name")

    def handle(
        self, *_: Any, act: str, name: str = "", organisation: str | None = None, **__: Any
    ) -> None:
        owner = Organisation.objects.filter(slug=organisation).first()
        if organisation is not None and owner is None:
            raise Refusal(
                f"No organisation has the slug {organisation!r}. It ends the address of its page."
            )
        if act == "add":
            self.stdout.write(workers.enrol(name, owner)[1])
        elif act == "list":
            self._list()
        elif not (worker := Worker.objects.filter(name=name).first()):
            raise Refusal(f"There is no worker called {name!r}; see `consortium worker list`.")
        elif act == "assign":
            workers.set_owner(worker, owner)
            self.stdout.write(f"The hours of {worker} are given by {owner or 'the consortium'}.")
        elif act == "revoke":
            workers.revoke(worker)
            self.stdout.write(f"Revoked {worker}. `consortium worker_output` lists what it ran.")
        else:
            workers.set_trust(worker, act == "trust")
            given = "sealed tasks and" if worker.trusted else "neither sealed tasks nor"
            self.stdout.write(f"{worker} is given {given} held models.")

    def _list(self) -> None:
        known, present = (
            list(routing.known_devices().order_by("pk")),
            set(routing.present_devices()),
        )
        for worker in Worker.objects.order_by("name"):
            remark = " (revoked)" if worker.revoked_at else " (trusted)" * worker.trusted
            if worker.organisation:
                remark += f" (given by {worker.organisation})"
            if lost := worker.outvoted.count():
                remark += f" (outvoted by other workers on {lost} of its runs and audits)"
            self.stdout.write(f"{worker}{remark}")
            for device in (each for each in known if each.worker_id == worker.pk):
                state = routing.why_unavailable(device) or "online"
                if device not in present:
                    state = "offline"
                state = f"release {device.release}, procedure {device.procedure}  {state}"
                memory = f"{device.memory_bytes / routing.GIB:.0f} GiB"
                if unread := list(device.reads.values()).count(False):
                    state += f"  (cannot read {unread} of the private models in the queue)"
                state += "  (on demand)" * device.on_demand
                line = f"  {device.name}  {device.description}  {memory}  {state}"
                self.stdout.write(printable(line))
