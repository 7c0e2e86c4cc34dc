import pytest

from consortium.boards import selection
from consortium.boards.sizes import frontier, parse_size
from consortium.spec.errors import Refusal
from tests.support.boards import import_text, names, shown

pytestmark = pytest.mark.django_db
BOARD = "imported:table"


@pytest.fixture(autouse=True)
def board():
    facts = {
        "big": {"parameters": 7 * 10**9, "licence": "MIT"},
        "Mid Chat": {"parameters": 10**9, "licence": "apache-2.0"},
        "base": {"parameters": 2 * 10**9},
    }
    table = "model,a,b\nbig,.8,.6\nMid Chat,.3,.9\nsizeless,.5,.4\nbase,.2,.3\n"
    import_text(table, facts=facts)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"search": " chat  MID"}, ["Mid Chat"]),
        ({"max_size": "1B"}, ["Mid Chat"]),
        ({"min_size": "2b"}, ["big", "base"]),
        ({"licence": "mit"}, ["big"]),
        ({"organisation": "nobody"}, []),
        ({"since": "2000-01-01"}, []),
        ({"licence": "mit\0"}, []),
        ({"min_size": "1B", "sort": "parameters"}, ["Mid Chat", "base", "big"]),
        ({"min_size": "2B", "task": ["b"], "sort": "own_ratio"}, ["base", "big"]),
        ({"sort": "model"}, ["base", "big", "Mid Chat", "sizeless"]),
        ({"sort": "-score:b"}, ["Mid Chat", "big", "sizeless", "base"]),
    ],
)
def test_a_reader_narrows_and_orders_the_board(query, expected):
    assert names(BOARD, **query) == expected


def test_a_missing_value_sorts_last_both_ways():
    assert names(BOARD, sort="parameters") == ["Mid Chat", "base", "big", "sizeless"]
    assert names(BOARD, sort="-parameters") == ["big", "base", "Mid Chat", "sizeless"]


def test_a_filter_never_changes_a_rank():
    assert [entry.rank for entry in shown(BOARD, search="base")] == [4]


def test_own_tasks_give_a_second_ratio_and_leave_the_official_one():
    official = {entry.model: (entry.ratio, entry.rank) for entry in shown(BOARD)}
    own = shown(BOARD, task=["b"])
    assert (own[0].model, own[0].own_ratio, own[0].own_rank) == ("Mid Chat", 3, 1)
    assert {entry.model: (entry.ratio, entry.rank) for entry in own} == official
    assert selection.best(own) == own[:1]
    assert shown(BOARD, task=["b", "a"]) == shown(BOARD)


def test_the_frontier_holds_the_best_model_for_every_budget():
    assert [entry.model for entry in frontier(shown(BOARD))] == ["Mid Chat", "big"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"task": ["z"]}, "no task named 'z'. It has a, b"),
        ({"sort": "scores"}, "cannot be sorted by 'scores'"),
        ({"sort": "score:z"}, "cannot be sorted by 'score:z'"),
        ({"as_of": "2026-01-01"}, "no history"),
    ],
)
def test_a_query_that_does_not_fit_the_board_is_refused(query, cause):
    with pytest.raises(Refusal, match=cause):
        shown(BOARD, **query)


@pytest.mark.parametrize(
    "text",
    [
        "1.5B",
        " 1,5 b",
        "1500M",
        "1.5e9",
        "1.50E+09",
        "1,500,000,000",
        "1.500.000.000",
        "1500000000",
    ],
)
def test_a_size_is_read_as_people_write_it(text):
    assert parse_size(text) == 1_500_000_000


@pytest.mark.parametrize("text", ["7", "-1B", "large", "1e99", "1,500B"])
def test_a_size_that_could_mean_anything_is_refused(text):
    with pytest.raises(ValueError, match="write it as 7B"):
        parse_size(text)
