"""The guided proposal of a task."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from playwright.sync_api import expect

from consortium.governance import motions, uploads
from consortium.governance.models import Proposal
from consortium.spec.documents import read_document
from consortium.spec.task import TaskDefinition
from consortium.suites.models import Task
from tests.support import factories
from tests.support.pages import Visitor
from tests.support.task_definitions import as_csv, as_workbook

ROWS = [
    {"Nr.": n, "Die Frage": f"What is {n} + 1?", "Eins": n + 1, "Zwei": n + 2, "Richtig": "A"}
    for n in range(60)
]
ROLES = {"role_1": "question", "role_2": "choice", "role_3": "choice", "role_4": "answer"}
ABOUT = {"title": "Sums", "description": "Adding.", "authors": "Us", "licence": "CC0"}


def uploaded(content, name="sums.csv", **typed):
    form = Visitor(factories.make_delegate()).form("/proposals/from-a-sheet/")
    return form.refused(files=SimpleUploadedFile(name, content), **typed)


def test_a_workbook_becomes_a_draft_through_one_mistake_with_no_javascript(visit, suite, tmp_path):
    (tmp_path / "bank.xlsx").write_bytes(as_workbook(Fragen=ROWS))
    page = visit(factories.make_delegate(), java_script_enabled=False)
    page.goto("/proposals/new/")
    page.get_by_role("link", name="Start from a spreadsheet").click()
    page.get_by_label("Data:").set_input_files(tmp_path / "bank.xlsx")
    page.get_by_role("button", name="Show its first rows").click()
    expect(page.get_by_role("cell", name="What is 0 + 1?")).to_be_visible()

    roles = {"Die Frage": "question", "Eins": "choice", "Zwei": "choice", "Nr.": "answer"}
    for column, role in roles.items():
        page.get_by_label(column).select_option(role)
    page.get_by_role("button", name="Show the examples and checks").click()
    expect(page.get_by_role("alert")).to_contain_text("sheet Fragen")

    page.get_by_label("Nr.").select_option("")
    page.get_by_label("Richtig").select_option("answer")
    page.get_by_role("button", name="Show the examples and checks").click()
    expect(page.get_by_text("Question: What is").first).to_be_visible()
    assert not Proposal.objects.exists()

    for field, text in (ABOUT | {"rationale": "Models cannot add."}).items():
        page.get_by_label(f"{field.capitalize()}:").fill(text)
    page.get_by_role("button", name="Save as a draft").click()
    expect(page.get_by_text("Only your organisation can see this draft.")).to_be_visible()
    written = """
        {name: sums, title: Sums, description: Adding., authors: Us, licence: CC0, kind: choice,
        prompt: "Question: {Die Frage}\\nAnswer:", choices: ["{Eins}", "{Zwei}"], answer: Richtig,
        scoring: {metric: acc_norm}, schedule: one_epoch}
    """
    made = motions.of(Proposal.objects.get()).entering.task.spec.definition
    assert made == read_document(written, "by hand", TaskDefinition)


@pytest.mark.usefixtures("db", "suite")
class TestWithoutABrowser:
    def test_all_errors_come_at_once(self):
        text = uploaded(as_csv(ROWS)).refused(draft="").text
        for words in ("is the question", "must be the right answer", "are the choices", "Licence:"):
            assert words in text
        rows = [ROWS[0] | {"Richtig": "E"}, ROWS[1] | {"Eins": ""}, *ROWS[2:]]
        text = uploaded(as_csv(rows)).refused(draft="", **ROLES).text
        assert all(words in text for words in ("line 2", "line 3", "Title: This field is required"))

    def test_a_file_with_no_headings_keeps_its_first_row(self):
        form = uploaded(as_csv(ROWS).partition(b"\n")[2], no_headings="on")
        form.accepted(draft="", rationale="Why not.", **ROLES, **ABOUT)
        assert sum(Task.objects.get(name="sums").spec.sizes.to_json().values()) == len(ROWS)

    @pytest.mark.parametrize(
        ("kind", "roles", "shown"),
        [
            ("lettered", ROLES, "A. "),
            ("generation", {"role_1": "question", "role_2": "answer"}, "accepted"),
            ("text", {"role_1": "question"}, "test texts"),
        ],
    )
    def test_each_kind_is_shown_as_a_model_would_see_it(self, kind, roles, shown):
        assert shown in uploaded(as_csv(ROWS)).refused(kind=kind, **roles).text

    def test_large_data_shows_its_first_items_only(self, monkeypatch):
        monkeypatch.setattr(uploads, "QUICK_BYTES", 10)
        text = uploaded(as_csv(ROWS)).refused(**ROLES).text
        assert "Question: What is 0 + 1?" in text and "checks will be on the draft" in text, text[
            200:
        ]

    def test_an_unreadable_file_loses_nothing_that_was_typed(self):
        form = uploaded(as_csv(ROWS)).refused(**ROLES, **ABOUT)
        form = form.refused(files=SimpleUploadedFile("sums.xlsx", b"no workbook"))
        assert "not a readable workbook" in form.text and form.fields["title"] == "Sums"
