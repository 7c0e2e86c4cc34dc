import pytest

from consortium.spec.grading import Output, Scoring
from consortium.spec.items import Item
from consortium.spec.repetition import compare, environment_changes
from consortium.spec.report import Environment, Report
from consortium.taskdata import fixtures

ITEMS = 1000
MACHINE = Environment(
    device="CPU", threads=1, precision="float32", platform="Linux", libraries={"torch": "2.13"}
)


def verdict(original, repeated, *, retrained=False, written=False, direct=300, **changes):
    """The scores are counts of right answers."""
    if written:
        item, scoring = Item(prompt="?", answers=("a",)), Scoring(metric="exact_match")
        right, wrong = Output(text="a"), Output(text="b")
    else:
        item, scoring = Item(prompt="?", choices=("a", "b"), label=0), Scoring(metric="acc")
        right, wrong = Output(loglikelihoods=(-1, -2)), Output(loglikelihoods=(-2, -1))

    def answers(count):
        return (right,) * count + (wrong,) * (ITEMS - count)

    return compare(
        Report(direct=answers(300), trained=answers(original), environment=MACHINE),
        Report(direct=answers(direct), trained=answers(repeated), environment=MACHINE, **changes),
        retrained=retrained,
        scoring=scoring,
        items=[item] * ITEMS,
        tolerances=fixtures.load_protocol("founding").tolerances,
    ).verdict


@pytest.mark.parametrize(
    ("original", "repeated", "options", "expected"),
    [
        (500, 500, {}, "identical"),
        (500, 500, {"retrained": True, "adapter": "0" * 64}, "within_tolerance"),
        (500, 505, {}, "within_tolerance"),
        (500, 494, {}, "different"),
        (500, 510, {"written": True}, "within_tolerance"),
        (500, 511, {"written": True}, "different"),
        (500, 547, {"retrained": True}, "within_tolerance"),
        (500, 548, {"retrained": True}, "different"),
        (2, 8, {"retrained": True}, "within_tolerance"),
        (500, 500, {"retrained": True, "direct": 306}, "different"),
    ],
)
def test_a_repetition_is_held_to_the_protocols_tolerances(original, repeated, options, expected):
    assert verdict(original, repeated, **options) == expected


def test_changes_of_environment_are_listed_but_not_work_that_only_one_did():
    before = MACHINE.model_copy(update={"paths": {"scoring": "packed", "training": "packed"}})
    after = MACHINE.model_copy(
        update={"threads": 8, "libraries": {"torch": "3.0"}, "paths": {"scoring": "plain"}}
    )
    assert environment_changes(before, after) == [
        "scoring path: packed, now plain",
        "threads: 1, now 8",
        "torch: 2.13, now 3.0",
    ]


def test_a_report_of_the_first_release_is_named_so_and_a_proofs_gap_is_no_change():
    before = MACHINE.model_copy(update={"paths": {"scoring": "packed: within 1e-04 of it"}})
    after = MACHINE.model_copy(
        update={"release": "0.2.0", "procedure": 2, "paths": {"scoring": "packed: within 4e-05"}}
    )
    assert environment_changes(before, after) == [
        "procedure: 1, now 2",
        "release: 0.1.0, now 0.2.0",
    ]
