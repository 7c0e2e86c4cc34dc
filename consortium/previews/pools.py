"""What a preview learns from: published results, and never the previewed commit's own."""

import numpy as np

from consortium.previews.models import Preview
from consortium.results import visibility
from consortium.runs.models import Grading
from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Answers
from consortium.stats.estimates.forecast import Published
from consortium.stats.linking import spread_over_range
from consortium.suites.models import Task

# Time and memory follow the pool's size, so it has a limit.
LARGEST_POOL = 100


def pool_for(preview: Preview, task: Task) -> Answers:
    """The untrained models' answers to this task under this protocol, in any suite version.

    Of many models, some are taken evenly from the weakest to the strongest. An item is named by
    its position in the test split. Texts have no grades to learn from, so theirs is empty.
    """
    items = tuple(map(str, range(task.spec.sizes.test)))
    if not task.spec.definition.scoring.right_or_wrong:
        return Answers((), items, np.empty((0, len(items))))
    ranked = visibility.published().filter(unranked_at=None).exclude(model=preview.model)
    gradings = Grading.objects.filter(
        results__in=ranked,
        run__task=task,
        run__protocol=preview.suite.protocol_id,
        run__discarded_at=None,
    )
    # Seeds and suite versions repeat a model, which counts once.
    every = gradings.order_by("pk").values_list("run__model", "pk", "direct_score")
    last = list({model: (pk, score) for model, pk, score in every}.values())
    spread = [last[place][0] for place in spread_over_range([s for _, s in last], LARGEST_POOL)]
    chosen = Grading.objects.filter(pk__in=spread).order_by("pk")
    grades = dict(chosen.values_list("run__model", "direct_marks"))
    correct = from_grades("".join(grades.values())).reshape(len(grades), len(items))
    return Answers(tuple(map(str, grades)), items, correct)


def published_models(preview: Preview) -> list[Published]:
    results = visibility.ranked(preview.suite).exclude(model=preview.model).order_by("pk")
    return [Published(*scores) for scores in results.values_list("direct_scores", "scores")]


def from_grades(grades: str) -> Floats:
    return (np.frombuffer(grades.encode(), dtype=np.uint8) == ord("1")).astype(np.float64)
