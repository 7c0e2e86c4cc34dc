"""The guided proposal of a task."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from playwright.sync_api import expect

from consortium.governance import motions, uploads
from consortium.governance.models import Proposal
from consortium.spec.task import TaskDefinition
from consortium.suites.models import Task
from consortium.taskdata.documents import read_document
from tests.support import factories, riddles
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

    def test_an_unreadable_file_and_moved_columns_lose_no_role(self):
        form = uploaded(as_csv(ROWS)).refused(**ROLES, kind="lettered")
        form = form.refused(files=SimpleUploadedFile("sums.xlsx", b"no workbook"))
        moved = [{"Label": "x"} | dict(reversed(row.items())) for row in ROWS]
        form = form.refused(files=SimpleUploadedFile("sums.csv", as_csv(moved)))
        roles = [form.fields[f"role_{at}"] for at in range(6)]
        assert roles == ["", "answer", "choice", "choice", "question", ""]
        assert form.fields["kind"] == "lettered"


@pytest.mark.usefixtures("suite")
class TestFromAnEarlierTask:
    @pytest.mark.parametrize("wording", riddles.WORDINGS)
    def test_an_amendment_changes_only_what_was_changed(self, assembly, wording):
        written = riddles.definition(wording=wording) + "\nhuman: {score: 0.9, source: A study}"
        written = written.replace("acc}", "acc}" if wording == "lettered" else "acc_norm}")
        terms = {"definition": written, "files": riddles.files(range(50)), "owner": "Its keepers"}
        before = riddles.task_of(proposal := assembly.propose("add_task", **terms))
        visitor, address = Visitor(assembly.proposer), f"?amends={proposal.pk}"
        assert address in visitor.client.get(f"{proposal.get_absolute_url()}amend/").text

        visitor.form(f"/proposals/from-a-sheet/{address}", "Amend").accepted(title="Puzzles")
        after = riddles.task_of(proposal).spec
        assert after.definition == before.spec.definition.model_copy(update={"title": "Puzzles"})
        assert after.snapshots == before.spec.snapshots
        assert motions.of(proposal).entering.owner == "Its keepers"
        assert (proposal.revision, proposal.rationale) == (2, "For good reasons.")

    def test_a_definition_that_says_more_than_the_form_can_is_amended_as_yaml(self, assembly):
        terms = {"definition": riddles.definition(), "files": riddles.files(range(50))}
        proposal, client = assembly.propose("add_task", **terms), Visitor(assembly.proposer).client
        assert "from-a-sheet" not in client.get(f"{proposal.get_absolute_url()}amend/").text
        assert client.get(f"/proposals/from-a-sheet/?amends={proposal.pk}").status_code == 404

    def test_only_its_proposer_sees_a_tasks_first_rows(self, assembly):
        written = riddles.definition(wording="lettered")
        proposal = assembly.propose("add_task", definition=written, files=riddles.files(range(50)))
        page = Visitor(assembly.seconder).client.get(
            f"/proposals/from-a-sheet/?amends={proposal.pk}"
        )
        assert page.status_code == 403 and not riddles.numbers_in(page.text)

    def test_a_replacement_starts_from_the_task_that_it_replaces(self, assembly):
        written = riddles.definition(wording="lettered")
        old = assembly.decide("add_task", definition=written, files=riddles.files(range(50)))
        form = Visitor(assembly.proposer).form("/proposals/from-a-sheet/?replaces=riddles")
        fresh = SimpleUploadedFile("fresh.csv", riddles.as_csv(riddles.rows(range(50, 100))))
        form.refused(files=fresh).accepted(draft="", rationale="New rows.", cause="defeated")
        new = motions.of(Proposal.objects.get(kind="replace_task", status="draft"))
        assert (new.leaving.task, new.leaving.cause) == (riddles.task_of(old), "defeated")
        assert new.entering.task.spec.definition == new.leaving.task.spec.definition
