import pytest

from consortium.stats.estimates.tables import read_answers
from consortium.taskdata.readers.sheets import FileError, read_sheet


def read(text, items=None):
    return read_answers(read_sheet(text.encode(), "answers.csv"), items)


@pytest.mark.parametrize(
    "text",
    [
        "model,q0,q1\na,1,0\nb,0,0\n",
        "\ufeffModel;q0;q1\r\na;1,0;0,0\r\nb;0;0\r\n",
        "model,q0,q1\na,TRUE,False\nb, 0 ,0.0\n",
        ",model,q0,q1,Mean\n0,a,1,0,0.5\n1,b,0,0,0\n2,Total,1,0,\n",
        "q0,q1,model\n1,0,a\n0,0,b\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    answers = read(text)
    assert (answers.models, answers.items) == (("a", "b"), ("q0", "q1"))
    assert answers.correct.tolist() == [[1, 0], [0, 0]]


def test_only_the_selected_columns_are_read():
    answers = read("model,q0,Q1,notes,q2\na,,1,untested,0\n", ["q2", "q1"])
    assert (answers.items, answers.correct.tolist()) == (("q2", "q1"), [[0, 1]])


def test_probabilities_stand_beside_their_item_and_short_items_are_padded():
    answers = read("model,q0,q0:1,q0:0,q1,q1:0,q1:1,q1:2\na,1,0.25,0.75,0,0.2,0.3,0.5\n")
    assert answers.items == ("q0", "q1")
    assert answers.probabilities.tolist() == [[[0.75, 0.25, 0], [0.2, 0.3, 0.5]]]


def test_a_colon_in_an_items_name_is_no_choice():
    assert read("model,law:1,law:2\na,1,0\n").items == ("law:1", "law:2")


@pytest.mark.parametrize(
    ("text", "items", "cause"),
    [
        ("model,q0,q1\na,1,0\nb,1,\n", None, "line 3: 'b' has nothing for 'q1'"),
        ("model,q0,q1\na,1,0.5\n", None, r"'0.5' for 'q1', which must be 1 \(right\) or 0"),
        ("model,q0,q1\na,1,nan\n", None, "'nan' for 'q1'"),
        ("model,q0,q1\na,1,0\na,1,1\n", None, "'a' is repeated"),
        ("model,q0,q1\n", None, "no models"),
        ("model,q0,q1\na,1,0\n", ["q1", "q7"], "lacks the selected items 'q7'"),
        ("model,q0,q0:0,q0:1\na,1,-1.2,-0.4\n", None, "must be a probability"),
        ("model,q0,q0:0,q0:1\na,1,0.2,0.4\n", None, "add up to 0.6"),
        ("model,q0,q0:0,q0:1,q1\na,1,0.6,0.4,1\n", None, "none for 'q1'"),
    ],
)
def test_a_fault_is_named_with_its_place(text, items, cause):
    with pytest.raises(FileError, match=cause):
        read(text, items)
