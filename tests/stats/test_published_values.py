"""Figures from LM-Harmony's and SuperGLUE's published tables."""

import pytest

from consortium.stats import agreement, ratios
from consortium.stats.arrays import as_matrix
from tests.support.score_tables import FOUNDING_TASKS, GPT2, published_table

LEADERS = ("T5+Meena", "DeBERTa", "ERNIE 3.0")


@pytest.mark.parametrize(
    ("name", "tasks", "tau", "explained"),
    [
        ("harmony_direct", None, 0.5173, 0.6958),
        ("harmony_trained", None, 0.7552, 0.8636),
        ("harmony_trained", FOUNDING_TASKS, 0.7649, 0.9091),
    ],
)
def test_training_makes_tasks_agree(name, tasks, tau, explained):
    table = published_table(name, tasks)
    found = agreement.agreement(as_matrix(table.scores.values(), table.tasks))
    assert (round(found.mean_tau, 4), round(found.explained[0], 4)) == (tau, explained)


def test_ratios_and_ceiling_on_the_founding_tasks():
    scores = published_table("harmony_trained", FOUNDING_TASKS).scores
    assert round(ratios.ratio(scores["Qwen/Qwen2.5-14B-Instruct"], scores[GPT2]), 4) == 3.5338
    assert round(ratios.ratio(scores["EleutherAI/pythia-70m-deduped"], scores[GPT2]), 4) == 0.8077
    assert round(ratios.ceiling(scores[GPT2]), 2) == 5.11


def test_two_tasks_make_over_half_of_the_spread():
    table = published_table("harmony_trained", FOUNDING_TASKS)
    shares = agreement.spread_shares(as_matrix(table.scores.values(), table.tasks))
    by_task = dict(zip(table.tasks, shares, strict=True))
    assert round(by_task["gsm8k"] + by_task["nq_open"], 2) == 0.54
    assert sum(shares) == pytest.approx(1)


def test_superglue_leaders_beat_humans():
    scores = published_table("superglue").scores
    found = [round(ratios.ratio(scores[model], scores["Human"]), 4) for model in LEADERS]
    assert found == [1.0227, 1.0228, 1.0274]


def test_most_of_that_lead_is_one_outlying_column():
    scores = published_table("superglue").scores
    found = [ratios.without_outlier(scores[model], scores["Human"]) for model in LEADERS]
    assert {each.task for each in found} == {"multirc_em"}
    assert [round(each.ratio, 4) for each in found] == [1.0053, 1.0043, 1.0100]


def test_without_multirc_the_lead_over_humans_is_gone():
    scores = published_table("superglue").scores
    humans = scores["Human"] | {"multirc_em": None, "multirc_f1a": None}
    found = ratios.human_ratio(scores["T5+Meena"], humans)
    assert (round(found.ratio, 4), found.tasks) == (0.9974, 9)
