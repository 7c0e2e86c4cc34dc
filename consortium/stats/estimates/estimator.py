"""Selecting items and estimating from them, by any method, with the same safeguards."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from consortium.spec.errors import Refusal
from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Answers
from consortium.stats.estimates.auto import Auto
from consortium.stats.estimates.disco import Disco
from consortium.stats.estimates.method import SMALL_POOL, Method
from consortium.stats.estimates.plain import Aipw, RandomSample
from consortium.stats.estimates.plans import MethodName, Plan, split_digest
from consortium.stats.estimates.sampling import sampling_variance, score_interval
from consortium.stats.estimates.tiny import TinyBenchmarks

METHODS: dict[MethodName, type[Method]] = {
    "auto": Auto,
    "random": RandomSample,
    "aipw": Aipw,
    "gp-irt": TinyBenchmarks,
    "disco": Disco,
}

Caution = Literal["stronger", "weaker", "small_pool", "leak"]
CAUTIONS: dict[Caution, str] = {
    "stronger": "The model looks stronger than every model of the pool.",
    "weaker": "The model looks weaker than every model of the pool.",
    "small_pool": f"The pool has fewer than {SMALL_POOL} models.",
    "leak": (
        "The model did better on the selected items than on the random control, by more than "
        "chance: they may have leaked into its training. Only the control was counted."
    ),
}


@dataclass(frozen=True)
class Estimate:
    """A score on the whole test split, with its 95% interval."""

    model: str
    score: float
    low: float
    high: float
    cautions: tuple[Caution, ...]

    @property
    def extrapolated(self) -> bool:
        """Whether the pool has too little to say about such a model."""
        return any(caution != "leak" for caution in self.cautions)


class Estimator:
    def __init__(self, pool: Answers, method: MethodName = "auto") -> None:
        if len(pool.models) < (least := METHODS[method].smallest_pool):
            raise Refusal(
                f"The method {method} needs a pool of at least {least}, and this one has "
                f"{len(pool.models)}. The method auto works with any pool."
            )
        if len(pool.items) < 2:
            raise Refusal("There is nothing to estimate in a test split of fewer than 2 items.")
        self._pool, self._name = pool, method

    def select(self, count: int, rng: np.random.Generator, control: int | None = None) -> Plan:
        """`count` items, of which `control` are a plain random sample.

        Unless told, the default method makes that a fifth, and the published ones have none.
        """
        names = self._pool.items
        if not 2 <= count <= len(names):
            raise Refusal(f"Select from 2 to {len(names)} items (all that there are), not {count}.")
        if control is None:
            control = count // 5 if self._name == "auto" else 0
        if not 0 <= control <= count // 2:
            raise Refusal(f"The control may be 0 to {count // 2} of {count} items, not {control}.")
        subset = self._method.select(count, control, rng)
        order = subset.items.argsort()
        return Plan(
            method=self._name,
            items=tuple(names[item] for item in subset.items[order]),
            weights=tuple(subset.weights[order].tolist()),
            control=tuple(names[item] for item in sorted(subset.control)),
            test_split=split_digest(names),
        )

    def predict(self, plan: Plan, answers: Answers) -> list[Estimate]:
        if plan.method != self._name:
            raise Refusal(f"The plan is for the method {plan.method}, not {self._name}.")
        if plan.test_split != split_digest(self._pool.items):
            raise Refusal(
                "The plan was selected from other items than this pool's. Use the pool that it "
                "was selected from, or select again."
            )
        answers = answers.on_items(plan.items)
        weights = np.array(plan.weights)
        counted = answers.on_items([plan.items[place] for place in np.flatnonzero(weights)])
        places = self._pool.positions(counted.items)
        prediction = self._method.predict(places, weights[weights > 0], counted)
        items, control = self._pool.positions(plan.items), self._pool.positions(plan.control)

        estimates = []
        for row, (model, correct) in enumerate(zip(answers.models, answers.correct, strict=True)):
            cautions = self._cautions(prediction.place[row])
            if plan.control and self._method.expectations.looks_leaked(items, control, correct):
                figures = self._from_control(correct[np.isin(items, control)])
                cautions.append("leak")
            else:
                figures = self._bounded(prediction.score[row], prediction.variance[row], correct)
            estimates.append(Estimate(model, *figures, tuple(cautions)))
        return estimates

    @cached_property
    def _method(self) -> Method:
        return METHODS[self._name](self._pool)

    def _cautions(self, place: int) -> list[Caution]:
        applies: dict[Caution, bool] = {
            "stronger": place > 0,
            "weaker": place < 0,
            "small_pool": len(self._pool.models) < SMALL_POOL,
        }
        return [caution for caution in applies if applies[caution]]

    def _from_control(self, correct: Floats) -> tuple[float, float, float]:
        weights = np.full(len(correct), 1 / len(correct))
        errors = correct - correct.mean()
        variance = sampling_variance(errors**2, weights, len(self._pool.items))
        return self._bounded(correct.mean(), float(variance), correct)

    def _bounded(self, score: float, variance: float, seen: Floats) -> tuple[float, float, float]:
        """A score and its interval, kept to what the answers that were seen leave possible."""
        total, right = len(self._pool.items), seen.sum()
        least, most = right / total, (right + total - len(seen)) / total
        score = float(np.clip(score, least, most))
        low, high = np.clip(score_interval(score, variance, len(seen)), least, most)
        return score, float(low), float(high)
