import numpy as np
from scipy.special import expit
from scipy.stats import norm

from consortium.stats.estimates.irt import fit_irt
from consortium.stats.estimates.tiny import anchors, p_irt
from tests.support.stand_ins.simulated_answers import World


def test_known_parameters_are_recovered_on_their_own_scale():
    world = World(items=200)
    ability = world.rng.normal(size=500)
    ability = (ability - ability.mean()) / ability.std()
    fit = fit_irt(world.answers(ability).correct, dimensions=1)
    assert np.abs(fit.ability[:, 0] - ability).mean() < 0.2
    assert np.abs(fit.difficulty - world.difficulty).mean() < 0.15
    assert np.abs(fit.discrimination[:, 0] - world.discrimination).mean() < 0.2


def test_two_skills_need_two_dimensions():
    rng = np.random.default_rng(0)
    chance = expit(rng.normal(size=(150, 2)) @ rng.normal(0, 1.3, (2, 200)))
    correct = (rng.random(chance.shape) < chance).astype(float)
    one, two = (fit_irt(correct, dimensions) for dimensions in (1, 2))
    assert np.abs(expit(two.logits(two.ability)) - chance).mean() < 0.06
    assert np.abs(expit(one.logits(one.ability)) - chance).mean() > 0.12


def test_a_new_models_ability_and_score_follow_from_some_items():
    world = World()
    fit = fit_irt(world.answers(norm.ppf(np.linspace(0.002, 0.998, 200))).correct, dimensions=1)
    new, seen = world.answers(np.repeat([-1, 0, 1], 10)), np.arange(150)
    ability = fit.ability_of(seen, new.correct[:, seen]).reshape(3, 10)
    np.testing.assert_allclose(ability.mean(axis=1), [-1, 0, 1], atol=0.25)
    assert np.abs(p_irt(fit, seen, new.correct[:, seen]) - new.scores).mean() < 0.03


def test_an_anchor_stands_for_its_cluster():
    kinds = np.random.default_rng(0).random((60, 3)) < [0.1, 0.5, 0.9]
    kind_of_item = np.repeat([0, 1, 2], [10, 30, 60])
    fit = fit_irt(kinds[:, kind_of_item].astype(float), dimensions=2)
    items, weights = anchors(fit, 3, np.random.default_rng(0))
    assert dict(zip(kind_of_item[items], weights, strict=True)) == {0: 0.1, 1: 0.3, 2: 0.6}
