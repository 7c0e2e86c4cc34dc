"""What a preview learns from: published results, and never the previewed commit's own."""

import numpy as np

from consortium.previews.models import Preview
from consortium.results import visibility
from consortium.runs.models import Grading
from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Answers
from consortium.stats.estimates.forecast import Published
from consortium.suites.models import Task


def pool_for(preview: Preview, task: Task) -> Answers:
    """The untrained models' answers to this task under this protocol, in any suite version.

    An item is named by its position in the test split.
    """
    standing = visibility.published().filter(unranked_at=None).exclude(model=preview.model)
    gradings = Grading.objects.filter(
        results__in=standing,
        run__task=task,
        run__protocol=preview.suite.protocol_id,
        run__discarded_at=None,
    )
    # Seeds and suite versions repeat a model, which counts once.
    marks = dict(gradings.order_by("pk").values_list("run__model", "direct_marks"))
    size = task.spec.sizes.test
    correct = from_marks("".join(marks.values())).reshape(len(marks), size)
    return Answers(tuple(map(str, marks)), tuple(map(str, range(size))), correct)


def published_models(preview: Preview) -> list[Published]:
    results = visibility.ranked(preview.suite).exclude(model=preview.model).order_by("pk")
    return [Published(*scores) for scores in results.values_list("direct_scores", "scores")]


def from_marks(marks: str) -> Floats:
    return (np.frombuffer(marks.encode(), dtype=np.uint8) == ord("1")).astype(np.float64)
