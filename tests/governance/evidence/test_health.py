import csv

import numpy as np
import pytest

from consortium.governance.evidence.health import task_health
from consortium.governance.evidence.health_flags import flags
from consortium.governance.evidence.measures import measure_scores
from tests.support.environment import real_data
from tests.support.factories import (
    finish_submission,
    make_submission,
    make_suite,
    make_task,
    publish,
)

RISING = np.linspace(0.3, 0.8, 10)
ROUGHLY_RISING = RISING[[1, 0, 2, 4, 3, 5, 7, 6, 9, 8]]


def measured(scores, other=ROUGHLY_RISING, **changes):
    settings = {"test_items": 1000, "guessing": 0.25, "human": None, "floor": 0.01} | changes
    return measure_scores(np.array(scores), {"other": other[: len(scores)]}, **settings)


def kinds(scores, **changes):
    return [flag.kind for flag in flags(measured(scores, **changes))]


def test_the_measures_are_the_stated_ones():
    measures = measured([0.4, 0.5, 0.6, 0.5], human=0.9, test_items=2500)
    assert measures.headroom == pytest.approx(0.3)
    assert measures.spread == pytest.approx((0.02 / 3) ** 0.5)
    assert measures.noise == pytest.approx((0.245 / 2500) ** 0.5, rel=1e-3)
    assert measures.separation == pytest.approx(8.25, abs=0.01)
    assert measures.agreement == pytest.approx(1 / 30**0.5)


@pytest.mark.parametrize(
    ("scores", "changes", "expected"),
    [
        (RISING, {}, []),
        (RISING + 0.18, {}, ["saturated"]),
        (RISING, {"human": 0.75}, ["saturated"]),
        (RISING / 3, {}, ["too hard"]),
        (0.5 + RISING / 20, {}, ["not separating"]),
        (RISING[::-1], {}, ["disagreeing"]),
        (RISING, {"other": RISING / 2}, ["redundant"]),
        ([0.0] * 10, {"guessing": 0}, ["too hard", "not separating"]),
    ],
)
def test_each_ailment_raises_its_own_flag(scores, changes, expected):
    assert kinds(scores, **changes) == expected


def test_a_few_models_are_too_few_to_condemn_a_task():
    assert kinds([0.25]) == kinds([0.25, 0.25, 0.25]) == []
    assert kinds(RISING[::-1][:7]) == kinds(RISING[:7], other=RISING) == []


def test_noise_alone_reads_as_a_separation_of_about_one():
    scores = np.random.default_rng(0).binomial(1000, 0.6, size=400) / 1000
    assert measured(scores, other=scores).separation == pytest.approx(1, abs=0.1)


def test_real_tasks_that_are_known_to_be_sound_are_not_flagged():
    with real_data("scores", "harmony_trained.csv").open() as file:
        rows = list(csv.DictReader(file))
    sizes = {"medmcqa": 4183, "social_iqa": 1954, "gsm8k": 1319, "arc_challenge": 1172}
    columns = {name: np.array([float(row[name]) for row in rows]) for name in sizes}
    for name, size in sizes.items():
        others = {other: column for other, column in columns.items() if other != name}
        settings = {"test_items": size, "guessing": 1 / 3, "human": None, "floor": 0.01}
        assert flags(measure_scores(columns[name], others, **settings)) == []


@pytest.mark.django_db
def test_health_rests_on_published_results_alone():
    suite = make_suite(tasks=[make_task("first")], reference_skill=None)
    assert task_health(suite)[0].measures is None
    finish_submission(suite.submissions.get(), 0.3)
    finish_submission(make_submission(suite), 1.0)
    (health,) = task_health(suite)
    assert (health.measures.models, health.measures.best, health.flags) == (1, 0.3, [])
    publish(suite, skill=0.5)
    (health,) = task_health(suite)
    assert (health.measures.best, health.seconds) == (0.5, 2.0)
