import pytest

from consortium.taskdata.readers import sheets
from consortium.taskdata.readers.sheets import FileError, read_file, read_sheet

CLEAN = "model,piqa,arc\ngpt2,0.6,0.2\nnaïve,0.7,0.3\n"
CELLS = [("gpt2", "0.6", "0.2"), ("naïve", "0.7", "0.3")]

SAVED_AS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    **{name: ("\ufeff" + CLEAN).encode(name) for name in ("utf-16-be", "utf-32-le", "utf-32-be")},
    "UTF-16 without a byte-order mark": CLEAN.encode("utf-16-le"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n").encode(),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "spaces after commas": CLEAN.replace(",", ", ").encode(),
    "Excel's hint": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n").encode(),
    "a title": ("Scores of 2026\n\n" + CLEAN).encode(),
    "a padded title": ("Scores,,\nSecond line,,\n" + CLEAN).encode(),
    "trailing delimiters": CLEAN.replace("\n", ",,\n").encode(),
    "an empty first column": "".join(f",{line}\n" for line in CLEAN.split()).encode(),
    "a repeated header": CLEAN.replace("naïve", "model,piqa,arc\nnaïve").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("expect", [(), ("Model", "ARC")])
def test_a_table_reads_the_same_however_it_was_saved(form, expect):
    sheet = read_sheet(SAVED_AS[form], "scores.csv", expect)
    assert sheet.header == ("model", "piqa", "arc")
    assert [row.cells for row in sheet.rows] == CELLS


def test_decimal_commas_are_not_taken_for_the_delimiter():
    sheet = read_sheet(b"model;a;b\nx;0,5;0,6\ny;0,1;0,2\n", "t.csv")
    assert sheet.rows[0].cells == ("x", "0,5", "0,6")


def test_a_row_knows_the_line_on_which_it_starts():
    sheet = read_sheet(b'Title\nq,a\n"two\r\nlines", x \n\nlast,y\n', "t.csv")
    assert sheet.header_line == 2
    assert [(row.line, row.cells) for row in sheet.rows] == [
        (3, ("two\nlines", " x ")),
        (6, ("last", "y")),
    ]


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n", "\r\r\n"])
def test_a_line_end_in_a_cell_or_a_document_is_one_plain_line_end(end):
    content = 'q,a\n"two\nlines","a\n\ngap"\n'.replace("\n", end).encode()
    assert read_sheet(content, "t.csv").rows[0].cells == ("two\nlines", "a\n\ngap")
    assert sheets.decode(f"a{end}{end}b".encode(), "t.yaml") == "a\n\nb"


def test_a_replacement_character_and_a_lone_nul_are_text_like_any_other():
    sheet = read_sheet("q,a\nwh\ufffd,x\0\n".encode(), "t.csv")
    assert sheet.rows[0].cells == ("wh\ufffd", "x\0")


def test_a_column_is_found_however_its_name_is_spelt():
    sheet = read_sheet(b"id, Answer Key \n1,A\n", "t.csv")
    assert [sheet.find(name) for name in ("answerKey", "ID", "other")] == [1, 0, None]


def test_quotation_marks_in_unquoted_tab_separated_text_are_text():
    sheet = read_sheet(b'q\ta\n"Go," she said\tx\n', "t.tsv")
    assert sheet.rows[0].cells == ('"Go," she said', "x")


def test_stray_quotation_marks_never_merge_the_rows_of_tab_separated_text():
    lines = [
        '"We loved it.\tgood',
        "The seats were hard.\tbad",
        'It fell apart."\tbad',
        "Fine.\tgood",
    ]
    sheet = read_sheet("\n".join(["text\tlabel", *lines]).encode(), "t.tsv")
    assert ["\t".join(row.cells) for row in sheet.rows] == lines


def test_a_quoted_cell_of_tab_separated_text_may_still_span_lines():
    sheet = read_sheet(b'code\tlabel\n"def f():\n\treturn 1"\tgood\n', "t.tsv")
    assert [row.cells for row in sheet.rows] == [("def f():\n\treturn 1", "good")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n\n", "t.csv: it is empty"),
        (b"a,b\n1,2\n3,caf\xe9\n", "t.csv, line 3: the text is not UTF-8"),
        (b"a,b\r1,2\r3,caf\xc3", "t.csv, line 3: the text is not UTF-8"),
        (b"a,b\n" + b"1,2\n" * 300_000 + b"3,\xe9\n", "t.csv, line 300002: the text is not UTF-8"),
        ("a,b\n1,2\n3,4".encode("utf-16")[:-1], "t.csv, line 3: the text is not UTF-8"),
        ("a,b\n1,\ud83d\n".encode("utf-32", "surrogatepass"), "line 2: the text is not UTF-8"),
        (b'a,b\n1,2\n3,"open\n4,5\n', "t.csv, line 3: a quoted cell is not closed"),
        (b"a,b\n1,2\n3,4,5\n6,7\n", "t.csv, line 3: the row has 3 cells"),
        (b"m,a\nx,0,5\ny,0,6\n", "t.csv, line 2: the row has 3 cells"),
        (b"a,A\n1,2\n", "t.csv, line 1: two columns are named 'a'"),
        (b"a,b\n1," + b"x" * 200_000, "t.csv, line 2: a cell is longer than"),
        ("вопрос,ответ\nда,нет\n".encode("utf-16-le"), "t.csv, line 1: the text is not UTF-8"),
        ("вопрос\nда\n".encode("utf-16-be"), "t.csv, line 1: the text is not UTF-8"),
        (b"PK\x03\x04....", "this is a workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_file_and_line(content, message):
    with pytest.raises(FileError, match=message):
        read_sheet(content, "t.csv")


def test_a_missing_or_oversized_file_is_refused(tmp_path, monkeypatch):
    with pytest.raises(FileError, match="cannot be read"):
        read_file(tmp_path / "t.csv")
    monkeypatch.setattr(sheets, "MAX_FILE_BYTES", 2**20)
    (tmp_path / "t.csv").write_bytes(b"a,b\n" * 300_000)
    with pytest.raises(FileError, match="limit of 1 MiB"):
        read_file(tmp_path / "t.csv")


def test_a_line_without_end_is_refused_before_it_is_parsed(monkeypatch):
    monkeypatch.setattr(sheets, "PIECE", 16)
    monkeypatch.setattr(sheets, "MAX_ROW_CHARACTERS", 100)
    assert len(read_sheet(b"a,b\n" + (b"1," + b"2" * 98 + b"\n") * 2, "t.csv").rows) == 2
    with pytest.raises(FileError, match="line 3: a row is longer than 100 characters"):
        read_sheet(b"a,b\n1,2\n" + b"," * 101, "t.csv")
