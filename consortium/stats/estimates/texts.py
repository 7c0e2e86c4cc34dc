"""A text task's score from a random sample of its texts, which are neither right nor wrong."""

import math

from consortium.spec.grading import Grades
from consortium.stats.estimates.estimator import Estimate
from consortium.stats.linking import student_reach


def from_sample(model: str, sample: Grades, texts: int) -> Estimate:
    """`texts` is the size of the whole test split."""
    seen, score = len(sample.bits or ()), sample.score
    relative = sample.standard_error() / score * math.sqrt(1 - seen / texts)
    reach = math.exp(student_reach(max(seen - 1, 1)) * relative)
    return Estimate(model, score, score / reach, min(score * reach, 1), ())
