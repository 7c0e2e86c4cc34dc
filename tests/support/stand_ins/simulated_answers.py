"""Answers drawn from a two-parameter IRT model whose parameters are known."""

import numpy as np
from scipy.special import expit

from consortium.stats.estimates.answers import Answers


class World:
    def __init__(self, items=400, seed=0):
        self.rng = np.random.default_rng(seed)
        self.discrimination = self.rng.uniform(0.6, 2.2, items)
        self.difficulty = self.rng.normal(0, 1.5, items)

    def answers(self, abilities):
        chance = expit(np.outer(abilities, self.discrimination) - self.difficulty)
        return answers_from(self.rng.random(chance.shape) < chance)

    def pool(self, models=40):
        return self.answers(np.linspace(-1.5, 1.5, models))


def answers_from(correct, probabilities=None):
    models, items = np.shape(correct)
    return Answers(
        tuple(f"m{row}" for row in range(models)),
        tuple(f"q{column}" for column in range(items)),
        np.array(correct, dtype=float),
        probabilities,
    )


def as_csv(answers):
    rows = zip(answers.models, answers.correct.astype(int).astype(str), strict=True)
    lines = [["model", *answers.items], *([model, *cells] for model, cells in rows)]
    return "".join(",".join(line) + "\n" for line in lines)
