from datetime import timedelta
from unittest.mock import patch

import pytest
from django.utils import timezone

from consortium.boards import rankings
from consortium.calibration.data import fit
from consortium.calibration.estimates import on_other_versions
from consortium.calibration.index import chains
from consortium.results.visibility import ranked
from consortium.stats.ratios import ceiling
from tests.support import factories
from tests.support.linked_suites import first_version, model_of, rank, run_panels, version

pytestmark = [pytest.mark.django_db, pytest.mark.slow]


def test_the_index_passes_the_old_ceiling_and_gives_the_growth_per_year():
    first = first_version()
    second = version("2.0", "bce", first)
    splice = fit(run_panels().link.data).splice
    rankings.advance()
    assert [stage.since for stage in chains()[0].stages] == [None, None], (
        "a young board is no decline"
    )
    with patch("django.utils.timezone.now", return_value=timezone.now() + timedelta(days=730.5)):
        best = rank(second, 0.99)
    rankings.advance()

    [chain] = chains()
    old, new = chain.stages
    assert (old.best.model, new.best.result_id) == ("acme/ability-0.8", best.pk)
    assert old.best.index.value == old.best.ratio
    assert new.best.index.value == pytest.approx(best.ratio * splice.value)
    assert new.best.index.value > ceiling(first.reference.scores)
    assert old.since.value == pytest.approx(new.best.index.value / old.best.ratio)
    assert old.since.reach > splice.reach > 0
    assert chain.growth.value == pytest.approx(old.since.value**0.5, rel=1e-3)
    assert [record.model[-4:] for record in chain.records] == ["-0.3", "-0.8", "0.99"]


def test_a_missing_link_breaks_the_chain_and_unpublished_results_stay_out():
    first = first_version((0.5,))
    second = version("2.0", "bcd", first)
    run_panels()
    factories.set_bylaws(review_days=14)
    factories.finish_submission(factories.make_submission(second), 0.9)
    rankings.advance()
    assert [[each.best.model for each in chain.stages] for chain in chains()] == [
        ["acme/ability-0.3"],
        ["acme/ability-0.5"],
    ]
    assert chains()[0].growth is None


def test_a_commit_is_no_progress_on_itself_and_keeps_what_was_measured(client):
    first = first_version()
    second = version("2.0", "bce", first)
    run_panels()
    leader = rank(first, 0.9)
    on_the_panel = on_other_versions(ranked(first).get(model=model_of(0.8)))[0]
    assert on_the_panel.measured and not on_the_panel.measured_in
    again = factories.publish(second, leader.model, 0.99)
    rankings.advance()

    [chain] = chains()
    assert [stage.since for stage in chain.stages] == [None, None]
    assert chain.best.result_id == leader.pk
    figures = leader.summary.figures
    assert (chain.best.index.low, chain.best.index.high) == (figures["low"], figures["high"])
    assert "so the two figures differ" in client.get("/progress/").text
    assert on_other_versions(leader)[0].measured == again.ratio
    page = client.get(leader.get_absolute_url()).text
    assert again.get_absolute_url() in page and "not measured" not in page
