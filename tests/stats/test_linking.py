from dataclasses import astuple
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.linking import draw_trials, measure
from consortium.stats import linking, ratios
from tests.support.score_tables import published_table

DIFFICULTY = dict(zip("abcdefg", (0.3, -0.2, 0.9, 0.0, 1.4, 0.6, 1.8), strict=True))


def model(ability, wobble=0.08):
    """Scores that rise with ability, each a little off its curve."""
    return {
        task: float(1 / (1 + np.exp(hard - ability + wobble * np.sin(97 * ability * (2 + hard)))))
        for task, hard in DIFFICULTY.items()
    }


PANEL = [model(ability) for ability in np.linspace(-1, 2, 8)]


def scale(tasks):
    return linking.Scale({task: PANEL[0][task] for task in tasks})


def bridges(*versions, panel=PANEL):
    return [
        linking.Bridge(scale(source), scale(target), panel, panel, set(source) & set(target))
        for source, target in pairwise(versions)
    ]


def truth(scores, tasks):
    return ratios.ratio(scores, scale(tasks).reference)


@pytest.mark.parametrize("beyond", [False, True])
def test_links_beat_the_mean_logit_line_on_real_scores_with_honest_intervals(beyond):
    found = measure(draw_trials(published_table("harmony_trained"), 25, seed=0, beyond=beyond))
    assert found.error < min(found.baseline_error, 0.015 if beyond else 0.02)
    assert 0.9 < found.coverage < 0.99


def test_the_method_never_changes_as_frozen_links_are_refitted_from_their_data():
    found = linking.estimate(model(0.7), bridges("bcd", "abc"))
    assert linking.METHOD == "task-regression-1"
    assert astuple(found) == pytest.approx((2.8534663, 2.7772489, 2.9317753, False), rel=1e-6)


@pytest.mark.parametrize("versions", [("abc", "bcd", "cde", "efg"), ("efg", "cde", "bcd", "abc")])
def test_a_chain_holds_the_truth_in_both_directions_and_is_less_sure_than_its_last_link(versions):
    scores = model(0.7)
    chained = linking.estimate(scores, bridges(*versions))
    last = linking.estimate(scores, bridges(*versions[-2:]))
    assert chained.low < truth(scores, versions[-1]) < chained.high
    assert chained.high / chained.low > last.high / last.low
    assert not chained.extrapolated


def test_tasks_that_survive_a_chain_are_never_estimated():
    scores = model(0.7)
    found = linking.estimate(scores, bridges("abde", "abc", "ab"))
    assert [found.low, found.ratio, found.high] == pytest.approx([truth(scores, "ab")] * 3)


def test_a_protocol_change_shares_no_task():
    def retrained(scores):
        return {task: score**0.7 for task, score in scores.items()}

    bridge = linking.Bridge(scale("abc"), scale("abc"), list(map(retrained, PANEL)), PANEL, ())
    found = linking.estimate(retrained(model(0.7)), [bridge])
    assert found.ratio == pytest.approx(truth(model(0.7), "abc"), rel=0.02)
    assert found.low < found.ratio < found.high


@pytest.mark.parametrize("ability", [-4, 3, 30])
def test_a_model_outside_the_panel_is_flagged_and_cannot_pass_the_ceiling(ability):
    found = linking.estimate(model(ability), bridges("cde", "abc"))
    assert found.extrapolated
    assert (
        0 < found.low <= found.ratio <= found.high <= ratios.ceiling(scale("abc").reference) + 1e-9
    )


def test_the_error_is_that_of_fitting_without_each_model():
    misses = [
        linking.estimate(
            left, bridges("bcd", "abc", panel=[m for m in PANEL if m is not left])
        ).ratio
        / truth(left, "abc")
        for left in PANEL
    ]
    assert bridges("bcd", "abc")[0].error == pytest.approx(np.abs(np.array(misses) - 1).mean())


@pytest.mark.parametrize("task", ["a", "d"])
def test_a_task_on_which_the_whole_panel_scores_zero_does_no_harm(task):
    panel = [scores | {task: 0.0} for scores in PANEL]
    scores = model(0.7) | {task: 0.0}
    found = linking.estimate(scores, bridges("bcd", "abc", panel=panel))
    assert found.ratio == pytest.approx(truth(scores, "abc"), rel=0.05)


def test_a_small_or_flat_panel_or_a_poor_fit_gives_no_link():
    with pytest.raises(linking.NoLink, match=r"needs 5 models .* it has 4"):
        linking.check_size(4, linking.MIN_PANEL)
    with pytest.raises(linking.NoLink, match="no spread"):
        bridges("bcd", "abc", panel=[PANEL[0]] * 5)
    erratic = [scores | {"a": (0.02, 0.9, 0.3)[i % 3]} for i, scores in enumerate(PANEL)]
    with pytest.raises(linking.NoLink, match="too poor"):
        linking.check_error(bridges("bcd", "abc", panel=erratic)[0].error, linking.MAX_ERROR)


def test_a_panel_spans_the_range_evenly():
    assert linking.spread_over_range([5, 1, 4, 2, 3], 3) == [1, 4, 0]
    assert linking.spread_over_range([2, 1], 12) == [1, 0]
    assert linking.spread_over_range([], 12) == []
