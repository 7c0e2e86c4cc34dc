import pytest

from consortium.calibration import data, estimates, links
from consortium.calibration.estimates import on_other_versions
from consortium.stats import linking, regression
from consortium.stats.ratios import ratio
from tests.support.linked_suites import first_version, rank, run_panels, skills, version

pytestmark = [pytest.mark.django_db, pytest.mark.slow]


def test_a_result_is_estimated_on_every_other_version_in_both_directions():
    first = first_version()
    second = version("2.0", "bcd", first)
    run_panels()
    for ability in (0.8, 0.7, 0.5, 0.4):
        rank(second, ability)
    third = version("3.0", "cde", second)
    run_panels()

    for suite, others in [(first, ["3.0", "2.0"]), (third, ["2.0", "1.0"])]:
        placed = on_other_versions(rank(suite, 0.65))
        assert [each.suite.slug for each in placed] == others
        assert sorted(len(each.path) for each in placed) == [1, 2]
        for each in placed:
            truth = ratio(skills(0.65), each.suite.reference.scores)
            assert each.estimate.ratio == pytest.approx(truth, rel=0.02)
            assert each.estimate.low < each.estimate.ratio < each.estimate.high
            assert not each.estimate.extrapolated
    assert all(each.estimate.extrapolated for each in on_other_versions(rank(third, 0.95)))


def test_where_there_is_no_estimate_it_says_why():
    first = first_version()
    result = first.results.first()
    assert on_other_versions(result) == []
    second = version("2.0", "bcd", first)
    links.advance()
    assert "still running" in on_other_versions(result)[0].obstacle
    run_panels()
    version("3.0", "cde", second)
    run_panels()
    beyond, linked = on_other_versions(result)
    assert (beyond.estimate, linked.obstacle) == (None, "")
    assert "no link between Suite 2.0 and Suite 3.0. The panel is too small" in beyond.obstacle


def test_a_link_is_read_by_the_method_that_it_names_or_not_at_all(monkeypatch, client):
    def placed():
        data._fit.cache_clear()
        [on_old] = estimates.on_other_versions(result)
        return on_old

    new = version("2.0", "bcd", first_version())
    run_panels()
    result = rank(new, 0.65)
    frozen = placed().estimate

    monkeypatch.setitem(data.METHODS, "a-later-method", None)
    monkeypatch.setattr(linking, "METHOD", "a-later-method")
    assert placed().estimate == frozen

    monkeypatch.setattr(regression, "_STRENGTHS", regression._STRENGTHS[:1])
    assert (placed().estimate, "needs a refit" in placed().obstacle) == (None, True)
    assert "gives no estimates" in client.get("/suites/2.0/link/").text
    assert client.get("/progress/").status_code == 200
    data._fit.cache_clear()
