from dataclasses import replace

import numpy as np
import pytest

from benchmarks.estimates import MEASURES, MOST_ERROR, read_tables, trials
from consortium.spec.errors import Refusal
from consortium.stats.estimates.disco import disagreement
from consortium.stats.estimates.estimator import METHODS, Estimator
from tests.support.environment import real_data
from tests.support.stand_ins.simulated_answers import World, answers_from

every_method = pytest.mark.parametrize("method", METHODS)


def estimate(pool, new, method="auto", items=100, seed=0):
    estimator = Estimator(pool, method)
    plan = estimator.select(items, np.random.default_rng(seed))
    return estimator.predict(plan, new.on_items(plan.items))


@every_method
def test_a_method_estimates_inside_its_pool_and_says_when_it_is_outside(method):
    world = World()
    new = world.answers([*np.linspace(-0.8, 0.8, 20), 4, -4])
    *inside, stronger, weaker = estimate(world.pool(), new, method)
    pairs = list(zip(inside, new.scores[:20], strict=True))
    assert np.mean([abs(each.score - truth) for each, truth in pairs]) < 0.05
    assert sum(each.low <= truth <= each.high for each, truth in pairs) >= 16
    assert max(each.high - each.low for each in inside) < 0.25
    assert not any(each.extrapolated for each in inside)
    assert (stronger.cautions, weaker.cautions) == (("stronger",), ("weaker",))
    assert stronger.extrapolated


@every_method
def test_testing_every_item_gives_the_exact_score(method):
    world = World(items=30)
    new = world.answers([0.3])
    [found] = estimate(world.pool(6), new, method, items=30)
    assert found.low == found.score == found.high == pytest.approx(new.scores[0])


@every_method
@pytest.mark.parametrize("answer", [0, 1])
@pytest.mark.filterwarnings("error")
def test_a_pool_of_one_mind_still_gives_an_interval(method, answer):
    pool = answers_from(np.full((5, 60), answer))
    [found] = estimate(pool, pool.of_models([0]), method, items=10)
    assert found.low <= answer <= found.high
    assert found.score == pytest.approx(answer, abs=0.05)
    assert found.high - found.low > 0.05


def test_the_default_is_unbiased_where_the_pool_is_wholly_misleading():
    world = World(items=150)
    estimator = Estimator(world.answers(np.linspace(-3, -1, 25)))
    contrary = answers_from([world.difficulty > -1])
    found = [
        estimator.predict(estimator.select(40, world.rng, control=0), contrary)[0]
        for _ in range(60)
    ]
    truth = contrary.scores[0]
    assert np.mean([each.score for each in found]) == pytest.approx(truth, abs=0.015)
    assert np.mean([each.low <= truth <= each.high for each in found]) >= 0.9


@pytest.mark.parametrize("models", [0, 1, 2, 19])
@pytest.mark.filterwarnings("error")
def test_the_default_works_with_a_small_pool_and_says_so(models):
    world = World()
    new = world.answers([0.5] * 20)
    found = estimate(world.pool(models), new)
    assert all(each.extrapolated and "small_pool" in each.cautions for each in found)
    assert np.abs([each.score for each in found] - new.scores).mean() < 0.05


def test_the_defaults_sample_and_control_are_drawn_afresh():
    estimator = Estimator(World().pool())
    first, again, other = (estimator.select(100, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert first == again
    assert (len(first.items), len(first.control)) == (100, 20)
    assert len(set(first.items) & set(other.items)) < 50
    assert len(set(first.control) & set(other.control)) < 6


@every_method
def test_a_planted_leak_raises_the_warning_and_is_not_counted(method):
    world = World()
    estimator = Estimator(world.pool(), method)
    plan = estimator.select(100, world.rng, control=20)
    honest = world.answers([-0.5] * 10)
    leaked = honest.correct.copy()
    leaked[:, honest.positions(sorted(set(plan.items) - set(plan.control)))] = 1

    assert not any("leak" in each.cautions for each in estimator.predict(plan, honest))
    found = estimator.predict(plan, replace(honest, correct=leaked))
    assert all("leak" in each.cautions for each in found)
    assert [each.score for each in found] == pytest.approx(honest.on_items(plan.control).scores)


def test_disco_ranks_items_by_the_highest_probability_given_to_each_choice():
    probabilities = np.array([[[0.1, 0.8, 0.1], [0.9, 0.1, 0]], [[0.1, 0.1, 0.8], [0.4, 0.6, 0]]])
    correct = [[0, 1], [0, 0]]
    assert disagreement(answers_from(correct, probabilities)) == pytest.approx([1.7 / 3, 1.5 / 3])
    assert disagreement(answers_from(correct)) == pytest.approx([0, 0.25])


def test_disco_reads_from_probabilities_what_right_and_wrong_cannot_show():
    skill = np.linspace(0.55, 0.95, 41)
    # The first five items divide the models' confidence, though all get them right.
    confidence = np.hstack([np.tile(skill[:, None], 5), np.full((41, 95), 0.5)])
    correct = np.arange(100) < 100 * skill[:, None]
    table = answers_from(correct, np.stack([confidence, 1 - confidence], axis=2))
    pool, new = table.of_models(np.arange(0, 41, 2)), table.of_models([5, 35])
    found = estimate(pool, new, "disco", items=5)
    assert [each.score for each in found] == pytest.approx(new.scores, abs=0.02)


def test_a_plan_outlives_new_models_and_reordered_items_but_not_another_task():
    world = World()
    pool, new = world.pool(), world.answers([0])
    plan = Estimator(pool.of_models(np.arange(30))).select(50, world.rng)
    [found] = Estimator(pool).predict(plan, new)
    [reordered] = Estimator(pool.on_items(pool.items[::-1])).predict(plan, new)
    assert reordered.score == pytest.approx(found.score, abs=1e-4)
    with pytest.raises(Refusal, match="other items than this pool's"):
        Estimator(pool.on_items(pool.items[1:])).predict(plan, new)


def test_a_learned_method_refuses_a_pool_too_small_to_check_it_on():
    with pytest.raises(Refusal, match="at least 5, and this one has 4"):
        Estimator(World().pool(4), "gp-irt")


@pytest.mark.slow
@pytest.mark.parametrize("kind", MOST_ERROR)
def test_on_real_answers_the_default_beats_a_random_sample_and_covers(kind):
    tables = list(read_tables(real_data()).values())

    def measured(method):
        rows = [trials(table, kind, method, 100, 3, seed) for seed, table in enumerate(tables)]
        return dict(zip(MEASURES, np.mean(rows, axis=(0, 1)), strict=True))

    default = measured("auto")
    assert default["error"] < min(measured("random")["error"], 2.5)
    assert default["covered %"] >= 92
