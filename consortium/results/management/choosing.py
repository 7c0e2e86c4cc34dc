"""Finding what an operator names on the command line."""

from consortium.results.models import Result
from consortium.runs.models import Worker
from consortium.spec.errors import Refusal


def result_named(name: str) -> Result:
    """By its id, or by the address of its page."""
    if result := Result.objects.filter(pk=name.strip().rstrip("/").rpartition("/")[2]).first():
        return result
    raise Refusal(f"There is no result {name!r}.")


def worker_named(name: str) -> Worker:
    if worker := Worker.objects.filter(name=name).first():
        return worker
    raise Refusal(f"There is no worker called {name!r}.")
