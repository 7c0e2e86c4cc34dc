import re

import pytest

from consortium.spec.errors import Refusal
from consortium.stats.tables import read_errors, read_scores
from tests.support.score_tables import sheet_of

SCORES = {"x": {"a": 0.507, "b": 0.008}, "y": {"a": 1.0, "b": 0.25}}


@pytest.mark.parametrize(
    "text",
    [
        "model,a,b\nx,0.507,0.008\ny,1,0.25",
        "model,a,b\nx,50.7,0.8\ny,100,25",
        "model;a;b\nx;50,7;0,8\ny;100;25",
        'model,a,b\nx,"0,507",8E-3\n y ,1,+.25',
        "model,a,b\nx,50.7%,0.8\u00a0%\ny,100%,25%",
        "model,a (%),b\nx,50.7,0.008\ny,100,0.25",
        ",a,b\nx,0.507,0.008\ny,1,0.25",
        ",Model,a,b\n0,x,0.507,0.008\n1,y,1,0.25",
        "b,a,model\n０．８,50.7,x\n25,100,y",
    ],
)
def test_one_table_reads_alike_however_it_was_saved(text):
    assert read_scores(sheet_of(text)).scores == SCORES


def test_summaries_and_words_are_left_out_with_a_note():
    text = "model,a,b,Average,Remarks\nx,50.7,0.8,26,checked\ny,100,25,62,\nMean,75,13,44,"
    table = read_scores(sheet_of(text))
    assert table.scores == SCORES
    assert [note.split("'")[1] for note in table.notes] == ["Average", "Remarks", "Mean"]


def test_columns_that_are_not_asked_for_may_hold_anything():
    text = "model,size,a,b,c\nx,7000,0.507,0.008,\ny,7B,1,0.25,0.1"
    assert read_scores(sheet_of(text), ["A", "b"]).scores == SCORES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model,a,b\nx,0.5,\ny,0.5,0.5", "line 2: 'x' is missing a score for 'b'"),
        ("model,a,b\nx,0.5,0.5\ny,NaN,0.5", "line 3: 'y' is missing a score for 'a'"),
        ("model,a,b\nx,0.5,0.5\ny,inf,0.5", "'inf' for 'a', which is not a number"),
        ("model,a,b\nx,0.5,0.5\nX ,0.5,0.5", "line 3: the model 'X' is repeated from line 2"),
        ("model,a,b\nx,50,507\ny,50,50", "507 ('x' on 'b') is out of range"),
        ("model,a,b\nx,50,0.5\ny,60,0.6", "the column 'b' looks like fractions"),
        ("model,a,b,c\nx,50,50,50\ny,0.6,0.6,0.6", "the row 'y' looks like fractions"),
        ("model,a,b\n\x1b[2Jx,0.5,0.5", "needs a plain name"),
        ("model,a,b\n", "no models"),
        ("model\nx\ny", "a column for each task"),
    ],
)
def test_a_faulty_table_is_refused_with_the_place_and_cause(text, cause):
    with pytest.raises(Refusal, match=re.escape(cause)):
        read_scores(sheet_of(text))


def test_a_stated_unit_settles_a_doubt():
    table = read_scores(sheet_of("model,a,b\nx,50,0.5\ny,60,0.6"), unit="percent")
    assert table.scores["x"] == {"a": 0.5, "b": 0.005}


def test_an_unknown_task_or_model_gets_a_suggestion():
    sheet = sheet_of("model,gsm8k,piqa\norg/gpt2,0.5,0.5")
    with pytest.raises(Refusal, match=r"no task is named 'gsm9k'\. Did you mean 'gsm8k'"):
        read_scores(sheet, ["gsm9k"])
    with pytest.raises(Refusal, match="Did you mean 'org/gpt2'"):
        read_scores(sheet).model("gpt2")


def test_optional_tasks_are_all_blank_or_all_filled():
    header = "model,a,b,c\nx,0.1,0.2,0.3\n"
    assert read_scores(sheet_of(header + "y,,-,0.3"), optional="ab").scores["y"] == {"c": 0.3}
    with pytest.raises(Refusal, match="'y' is missing a score for 'b'"):
        read_scores(sheet_of(header + "y,0.1,,0.3"), optional="ab")
    with pytest.raises(Refusal, match=r"'y' is missing a score for 'c'\."):
        read_scores(sheet_of(header + "y,,,"), optional="ab")


def test_standard_errors_take_the_unit_of_their_scores_and_cover_every_model():
    table = read_scores(sheet_of("model,a,b\nx,50,40\ny,60,70"))
    errors = read_errors(sheet_of("model,B,A\ny,0.5,0.4\nx,0.3,0.2"), table)
    assert errors == {"x": {"a": 0.002, "b": 0.003}, "y": {"a": 0.004, "b": 0.005}}
    with pytest.raises(Refusal, match="no standard errors for 'y'"):
        read_errors(sheet_of("model,a,b\nx,0.3,0.2"), table)
