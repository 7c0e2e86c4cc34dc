from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from consortium.results import visibility
from consortium.results.management.choosing import result_named, worker_named
from consortium.results.models import Result
from consortium.results.review import non_compliance, reruns
from consortium.spec.errors import Refusal

FILTERS = {
    "model": "model__hub_id__iexact",
    "organisation": "organisation__slug",
    "suite": "suite__slug",
}


class Command(BaseCommand):
    help = "Take published results off the board: those named, or all that match every filter."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("results", nargs="*", metavar="RESULT", help="an id")
        parser.add_argument("--reason", required=True, help="public, and permanent")
        parser.add_argument("--model", metavar="HUB_ID", help="any commit of this model")
        parser.add_argument("--organisation", metavar="SLUG", help="submitted by it")
        parser.add_argument("--suite", metavar="SLUG", help="on this version")
        parser.add_argument("--worker", metavar="NAME", help="with a run by this worker")
        parser.add_argument("--dry-run", action="store_true", help="list them, and mark none")

    def handle(self, *args: Any, results: list[str], reason: str, **options: Any) -> None:
        filtered = any(options[name] for name in (*FILTERS, "worker"))
        if filtered == bool(results):
            raise Refusal("Name results, or choose them with filters, but not both.")
        chosen = _matching(options) if filtered else [result_named(name) for name in results]
        if not chosen:
            raise Refusal("No published result without a mark matches.")
        of_weights = not options["worker"]  # A worker's fault says nothing of them.
        if options["dry_run"]:
            marked = chosen + non_compliance.twins_of(chosen) if of_weights else chosen
        else:
            marked = non_compliance.mark(chosen, reason, of_weights=of_weights)
        for result in marked:
            self.stdout.write(f"{result}  {result.suite.slug}  {result.model}")
        self.stdout.write(f"{'Would mark' if options['dry_run'] else 'Marked'}: {len(marked)}.")


def _matching(options: dict[str, Any]) -> list[Result]:
    worker = options["worker"]
    results = reruns.results_from(worker_named(worker)) if worker else visibility.in_force()
    wanted = {lookup: options[name] for name, lookup in FILTERS.items() if options[name]}
    unmarked = results.filter(published_at__isnull=False, mark=None, **wanted)
    return list(unmarked.order_by("published_at"))
