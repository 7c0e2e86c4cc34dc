"""Judging item by item, on made-up log-likelihoods whose noise is known."""

import numpy as np
import pytest

from consortium.spec import rounding
from consortium.spec.grading import Output, Scoring
from consortium.spec.items import Item
from consortium.spec.release import PROCEDURE
from consortium.spec.repetition import compare
from consortium.spec.report import Environment, Report, Rounding
from consortium.taskdata import fixtures

COUNT, NOISE = 1000, 0.2
SCORING, ITEM = Scoring(metric="acc"), Item(prompt="?", choices=("a", "b", "c", "d"), label=0)


def outputs(values):
    return tuple(Output(loglikelihoods=row) for row in values.tolist())


class Model:
    """Exact log-likelihoods, as two machines round them."""

    def __init__(self, seed=0):
        self.draw = np.random.default_rng(seed)
        exact = self.draw.normal(-10, 2, (COUNT, 4))
        self.first, self.second = (exact + self.draw.normal(0, NOISE, exact.shape) for _ in "12")
        pairs = zip(outputs(self.second[:128]), outputs(exact), strict=False)
        self.rounding = rounding.typical([rounding.distance(SCORING, ITEM, *p) for p in pairs])

    def judged(self, claimed, *, procedure=PROCEDURE, measured=None, retrained=False, **changes):
        def report(values, **fields):
            facts = dict.fromkeys(("device", "precision", "platform"), "")
            machine = Environment(threads=1, libraries={}, procedure=procedure, **facts)
            return Report(
                direct=outputs(self.second), trained=outputs(values), environment=machine, **fields
            )

        measured = {"trained": measured or Rounding(typical=self.rounding)}
        return compare(
            report(claimed),
            report(self.second, rounding=measured, **changes),
            retrained=retrained,
            scoring=SCORING,
            items=[ITEM] * COUNT,
            tolerances=fixtures.load_protocol("founding").tolerances,
        )


def turned_right(values, indices):
    values = values.copy()
    values[indices, 0] = values[indices].max(1) + 1e-9
    return values


def wrong_by_margin(values):
    behind = values.max(1) - values[:, 0]
    return [index for index in behind.argsort() if behind[index] > 0]


@pytest.mark.slow
def test_honest_repeats_pass_where_their_scores_alone_would_not():
    found = [(model := Model(seed)).judged(model.first) for seed in range(12)]
    assert {each.verdict for each in found} == {"within_tolerance"}
    assert max(abs(each.trained.original - each.trained.repeated) for each in found) > 0.005


@pytest.mark.parametrize("seed", range(4))
def test_a_random_hundredth_turned_right_is_caught(seed):
    model = Model(seed)
    chosen = model.draw.choice(wrong_by_margin(model.first), COUNT // 100, replace=False)
    found = model.judged(turned_right(model.first, chosen))
    assert found.verdict == "different"
    assert set(found.trained.items.strays) <= set(chosen)


def test_near_ties_that_all_go_one_way_are_caught_though_each_could_be_rounding():
    model = Model()
    found = model.judged(turned_right(model.first, wrong_by_margin(model.second)[:80]))
    assert (found.verdict, found.trained.items.strays) == ("different", ())


def test_noise_added_on_purpose_widens_no_bound():
    model = Model()
    found = model.judged(model.first + model.draw.normal(0, 10 * NOISE, model.first.shape))
    assert found.verdict == "different"
    assert found.trained.items.bound == pytest.approx(7.5 * model.rounding)


@pytest.mark.slow
def test_a_changed_number_is_caught_though_it_turns_no_grade():
    model = Model()
    model.first[7, model.first[7].argmin()] = -1e308
    assert model.judged(model.first).trained.items.strays == (7,)


@pytest.mark.slow
def test_a_report_of_the_first_procedure_keeps_its_tolerance_and_gains_the_new_one():
    model = Model()
    far = wrong_by_margin(model.second)[::-1]
    assert model.judged(turned_right(model.second, far[:5])).verdict == "different"
    for count, verdict in ((5, "within_tolerance"), (6, "different")):
        assert (
            model.judged(turned_right(model.second, far[:count]), procedure=None).verdict == verdict
        )
    for seed in range(6):
        model = Model(seed)
        assert model.judged(model.first, procedure=None).verdict != "different"


def test_another_adapter_is_judged_by_its_score_and_the_same_one_by_its_items():
    model = Model()
    claimed = turned_right(model.first, wrong_by_margin(model.first)[-3:])
    assert model.judged(claimed, retrained=True, adapter="0" * 64).verdict == "within_tolerance"
    assert model.judged(claimed, retrained=True).verdict == "different"


def test_a_measure_that_does_not_fit_the_items_is_not_used():
    model = Model()
    found = model.judged(model.second, measured=Rounding(typical=1, shortfalls=[None]))
    assert (found.verdict, found.trained.items) == ("identical", None)
