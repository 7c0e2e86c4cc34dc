import pytest

from consortium.spec.items import Item
from consortium.taskdata import rendering
from consortium.taskdata.readers.data_files import DataRow
from consortium.taskdata.readers.sheets import FileError
from consortium.taskdata.rendering import MAX_ITEM_CHARACTERS, render
from tests.support.task_definitions import definition

ROW = {"question": "Sky?", "first": "red", "second": "green", "third": "blue", "right": "C"}
NUMBERS = {"first": "2", "second": "3", "third": "1"}
GENERATION = {"kind": "generation", "choices": None, "scoring": {"metric": "exact_match"}}


def items(*changed_rows, **changes):
    rows = [DataRow("t.csv", f"line {n}", ROW | row) for n, row in enumerate(changed_rows, 2)]
    return render(definition(**changes), rows)


def labels(answers, answer_format=None, choices=None):
    rows = [{"right": answer} | (choices or {}) for answer in answers]
    return [item.label for item in items(*rows, answer_format=answer_format)]


@pytest.mark.parametrize(
    ("answers", "answer_format"),
    [
        (["C", "A"], None),
        ([" c", "(a)"], "letter"),
        (["blue", "Red "], None),
        (["2", "0"], "index_from_0"),
        ([3, 1.0], "index_from_1"),
        (["3E+00", "1,00"], "index_from_1"),
        (["C.", "A)"], "index_from_0"),
        (["blue", "red"], "letter"),
    ],
)
def test_an_answer_is_a_letter_an_index_or_the_text(answers, answer_format):
    assert labels(answers, answer_format) == [2, 0]


@pytest.mark.parametrize("answers", [["1", "2"], ["0", "2"], ["1", "3"]])
@pytest.mark.parametrize("answer_format", [None, "letter", "text"])
def test_where_an_index_starts_is_never_guessed(answers, answer_format):
    with pytest.raises(FileError, match="index_from_0 or index_from_1"):
        labels(answers, answer_format)


def test_answers_that_fit_two_readings_need_a_declared_one():
    with pytest.raises(FileError, match="as text or as index_from_1"):
        labels(["1", "3"], choices=NUMBERS)
    with pytest.raises(FileError, match="as letter or as text"):
        labels(["A"], choices={"first": "B", "second": "A", "third": "AB"})
    assert labels(["1", "3"], "text", NUMBERS) == [2, 1]
    assert labels(["1", "3"], "index_from_1", NUMBERS) == [0, 2]


@pytest.mark.parametrize(
    ("answers", "answer_format", "message"),
    [
        (["1", "3"], "index_from_0", "line 3: the answer '3' is not the index, counted from 0"),
        (["1", "0"], "index_from_1", "line 3: the answer '0' is not the index, counted from 1"),
        (["A", "B", "D"], None, "line 4: the answer 'D' is not the letter of one of the 3"),
        (["red", "blue", "B"], None, "line 4: the answer 'B' is not the text"),
        (["A", ""], None, "line 3: column 'right' is empty"),
    ],
)
def test_an_answer_that_names_no_choice_is_refused_at_its_row(answers, answer_format, message):
    with pytest.raises(FileError, match=message):
        labels(answers, answer_format)


def test_each_kind_makes_its_items():
    assert items({}) == [Item(prompt="Q: Sky?\nA:", choices=("red", "green", "blue"), label=2)]
    assert items({"right": "blue"}, kind="lettered", prompt="{question}\n{lettered_choices}") == [
        Item(prompt="Sky?\nA. red\nB. green\nC. blue", choices=("A", "B", "C"), label=2)
    ]
    (cloze,) = items({"question": "A ___ sky."}, kind="cloze", prompt="{question}")
    assert cloze.example() == ("A blue", " sky.")
    assert items({"right": "7"}, **GENERATION, target="{third}: {right}") == [
        Item(prompt="Q: Sky?\nA:", answers=("7",), target="blue: 7")
    ]


def test_a_cell_is_a_list_of_answers_only_where_the_task_says_so():
    row = {"right": "[1, 2]"}
    assert items(row, **GENERATION)[0].answers == ("[1, 2]",)
    assert items(row, **GENERATION, answer_format="list")[0].answers == ("1", "2")


def test_braces_in_data_are_text():
    (item,) = items({"question": "{right} {{x}}"}, prompt="{{{question}}}")
    assert item.prompt == "{{right} {{x}}}"


def test_an_optional_last_choice_may_be_left_empty():
    (item,) = items({"third": None, "right": "B"}, optional=["third"])
    assert item.choices == ("red", "green")


@pytest.mark.parametrize(
    ("row", "changes", "message"),
    [
        ({"question": " "}, {}, "column 'question' is empty"),
        ({"second": ""}, {"optional": ["second"]}, "choice 2 is empty"),
        ({"question": "x" * MAX_ITEM_CHARACTERS}, {}, "the limit is 100,000"),
        ({}, {"kind": "cloze"}, "has no blank"),
        ({}, {"choices": ["first", "second"]}, "the choices are names of columns"),
        ({"first": ["only"]}, {"choices": "first"}, "needs 2 to 200 choices"),
        ({"right": ["x", ""]}, GENERATION, "holds no answer, or an empty one"),
    ],
)
def test_a_faulty_row_is_refused_with_its_cause(row, changes, message):
    with pytest.raises(FileError, match=f"t.csv, line 2: .*{message}"):
        items(row, **changes)


def test_cleaning_removes_markup_and_keeps_an_unclosed_bracket():
    row = {"question": "[header] Bake [title] Mix [step] well [sic"}
    assert items(row, prompt="{question}", cleaning="wikihow")[0].prompt == " Bake. Mix well [sic"


def test_the_items_of_a_file_are_limited_in_sum(monkeypatch):
    monkeypatch.setattr(rendering, "MAX_FILE_CHARACTERS", 50)
    with pytest.raises(FileError, match="line 4: the items pass the limit of 50 characters"):
        items({}, {}, {})


@pytest.mark.parametrize(
    ("sentence", "message"),
    [
        ("The sky is ____ ", "nothing follows the blank.*`kind: choice`"),
        ("A _ sky over a _ sea.", "in doubt which underscore"),
        ("Set sky_colour to it.", "in doubt which underscore"),
    ],
)
def test_a_cloze_row_has_one_blank_and_text_after_it(sentence, message):
    with pytest.raises(FileError, match=message):
        items({"question": sentence}, kind="cloze", prompt="{question}")


def test_a_list_in_a_cell_is_divided_at_its_declared_separator():
    row, listed = {"right": "red; yellow; blue"}, GENERATION | {"answer_format": "list"}
    with pytest.raises(FileError, match='`separator: ";"`'):
        items(row, **listed)
    assert items(row, **listed, separator=";")[0].answers == ("red", "yellow", "blue")
    (item,) = items({"first": "x | y", "right": "y"}, choices="first", separator="|")
    assert (item.choices, item.label) == (("x", "y"), 1)


def test_the_right_choice_may_be_the_one_that_is_scored():
    mapped = {"choices": "right", "answer": "right"}
    (item,) = items({"right": {"2": "0", "1": "1"}}, **mapped)
    assert (item.choices, item.label) == (("2", "1"), 1)
    assert items({"right": '{"a": 1, "b": 0}'}, **mapped)[0].label == 0
    assert items({"right": [0, 0, 1]})[0].label == 2
    for scores in ({"a": 1, "b": 1}, {"a": 0, "b": 0}, {"a": "x", "b": 0}):
        with pytest.raises(FileError, match="must give one of the 2 choices a score above 0"):
            items({"right": scores}, **mapped)


def test_labels_are_mapped_to_choices_and_true_never_means_no():
    def read(**changes):
        return [item.label for item in items({"right": True}, {"right": False}, **changes)]

    assert read(choices=["yes", "no"], labels=["true", "false"]) == [0, 1]
    assert read(choices=["no", "yes"], answer_format="index_from_0") == [1, 0]
    for answer_format in (None, "index_from_0"):
        with pytest.raises(FileError, match="list one for each choice: `labels:"):
            read(choices=["yes", "no"], answer_format=answer_format)
