from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from consortium.governance.tally import Tally, count

HALF, TWO_THIRDS = Fraction(1, 2), Fraction(2, 3)
CHOICES = ("yes", "no", "abstain", "recuse")

some = st.integers(0, 12)
shares = st.fractions(Fraction(1, 99), Fraction(98, 99), max_denominator=99)
tallies = st.builds(
    lambda absent, *cast: Tally(absent + sum(cast), *cast), some, some, some, some, some
)
histories = st.lists(st.tuples(st.integers(1, 9), st.sampled_from(CHOICES)))


@pytest.mark.parametrize(
    ("tally", "majority", "outcome"),
    [
        (Tally(9, yes=6, no=3), TWO_THIRDS, "passed"),
        (Tally(3 * 10**17, yes=2 * 10**17 - 1, no=10**17 + 1), TWO_THIRDS, "rejected"),
        (Tally(9, yes=5, no=3, abstain=1), TWO_THIRDS, "rejected"),
        (Tally(9, yes=5, no=4), HALF, "passed"),
        (Tally(4, yes=2, no=2), HALF, "rejected"),
        (Tally(5, abstain=5), HALF, "rejected"),
        (Tally(5, yes=1, abstain=2), TWO_THIRDS, "passed"),
        (Tally(0), HALF, "no_quorum"),
        (Tally(3, recuse=3), HALF, "no_quorum"),
        (Tally(4, yes=2), HALF, "no_quorum"),
        (Tally(4, yes=2, recuse=1), HALF, "passed"),
    ],
)
def test_outcomes_under_the_default_quorum(tally, majority, outcome):
    assert tally.outcome(HALF, majority) == outcome


@given(tallies)
def test_the_defaults_are_the_rules_as_written(tally):
    quorate = 2 * (tally.yes + tally.no + tally.abstain) > tally.seats - tally.recuse
    assert (tally.outcome(HALF, HALF) != "no_quorum") == quorate
    assert (tally.outcome(HALF, HALF) == "passed") == (quorate and tally.yes > tally.no)
    enough = tally.yes > 0 and tally.yes >= 2 * tally.no
    assert (tally.outcome(HALF, TWO_THIRDS) == "passed") == (quorate and enough)


@given(tallies, shares, shares)
def test_nothing_passes_without_more_yes_than_no(tally, quorum, majority):
    assert replace(tally, yes=min(tally.yes, tally.no)).outcome(quorum, majority) != "passed"


@given(tallies, shares, shares, st.sampled_from(("no", "abstain", "recuse")))
def test_turning_to_yes_never_defeats_a_motion(tally, quorum, majority, choice):
    before = replace(tally, seats=tally.seats + 1, **{choice: getattr(tally, choice) + 1})
    after = replace(tally, seats=tally.seats + 1, yes=tally.yes + 1)
    assert (before.outcome(quorum, majority), after.outcome(quorum, majority)) not in (
        ("passed", "rejected"),
        ("passed", "no_quorum"),
    )


@given(tallies, shares, shares, some)
def test_abstentions_count_toward_quorum_only(tally, quorum, majority, more):
    fuller = replace(tally, seats=tally.seats + more, abstain=tally.abstain + more)
    assert tally.outcome(quorum, majority) in ("no_quorum", fuller.outcome(quorum, majority))


@given(tallies, shares, shares)
def test_a_recusal_is_as_if_the_seat_had_never_been(tally, quorum, majority):
    without = replace(tally, seats=tally.seats - tally.recuse, recuse=0)
    assert tally.outcome(quorum, majority) == without.outcome(quorum, majority)


@given(histories)
def test_each_bloc_counts_once_by_its_last_ballot(history):
    last = [(b, c) for n, (b, c) in enumerate(history) if b not in dict(history[n + 1 :])]
    tally = count(9, history)
    assert tally == count(9, sorted(last))
    assert tally.turnout + tally.recuse == len({bloc for bloc, _ in history})
