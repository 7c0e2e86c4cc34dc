"""Some runs and the results that rest on them, for an operator to read."""

from collections.abc import Iterator

from django.db.models import QuerySet

from consortium.results.review import reruns
from consortium.runs.models import Run


def describe_output(whose: str, runs: QuerySet[Run]) -> Iterator[str]:
    yield f"Runs {whose}: {len(runs)}."
    for run in runs:
        facts = f"{run.finished_at:%Y-%m-%d}  {run.purpose}  {run.model}  {run.task}"
        remark = "  (discarded)" if run.discarded_at else "  (failed)" if run.fault else ""
        yield f"  {run}  {facts}{remark}"
    results = reruns.resting_on(runs)
    yield f"Results that rest on them: {len(results)}."
    for result in results:
        yield f"  {result}  {result.suite.slug}  {result.model}  {result.standing}"
