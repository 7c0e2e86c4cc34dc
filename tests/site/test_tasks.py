from html import unescape
from urllib.parse import parse_qs, urlsplit

import pytest

from consortium.core import storage
from consortium.governance import next_version, proposals
from consortium.spec.items import Item
from consortium.suites import store, versions
from tests.support import factories
from tests.support.factories import make_delegate, make_suite, make_task, publish
from tests.support.pages import Visitor
from tests.support.task_definitions import definition, frozen_from, numbered_rows
from tests.support.voting import task_terms

pytestmark = pytest.mark.django_db


def test_pages_say_so_when_nothing_is_released(client):
    for path in ("/tasks/", "/tasks/health/"):
        assert "No suite version has been released" in client.get(path).text


def test_a_released_task_s_page_credits_it_and_leads_to_its_items(client):
    task = make_task("quiz", human={"score": 0.9, "source": "A paper"})
    make_suite(tasks=[task], reference_skill=None)
    assert f"/tasks/{task.digest}/" in client.get("/tasks/").text
    page = client.get(f"/tasks/{task.digest}/").text
    for text in ("The tests", "CC0-1.0", "90.0%", f"/api/v1/snapshots/{task.spec.snapshots.test}"):
        assert text in page
    items = client.get(f"/tasks/{task.digest}/test/?page=2").text
    assert "Item 26" in items and "quiz test 25:" in items and "quiz test 24:" not in items
    assert client.get(f"/tasks/{task.digest}/questions/").status_code == 404


@pytest.mark.parametrize(("kind", "status"), [(None, 403), ("vendor", 403), ("associate", 200)])
def test_a_proposed_task_s_items_are_for_members(client, kind, status):
    task = make_task("quiz")
    make_suite()
    versions.set_tasks(next_version.open_draft(), [task])
    if kind:
        client.force_login(make_delegate(kind=kind))
    page = client.get(f"/tasks/{task.digest}/").text
    assert "not released" in page and "quiz test" not in page
    assert client.get(f"/tasks/{task.digest}/test/").status_code == status


def test_what_a_proposer_wrote_stays_text(client):
    markup = "<i>x</i>"
    rows = [r | {"first": markup, "question": r["question"] + markup} for r in numbered_rows(30)]
    texts = dict.fromkeys(("title", "description", "authors", "licence"), markup)
    frozen = frozen_from({"quiz.csv": rows}, definition(**texts))
    task = store.store_task(frozen.task, frozen.snapshots.values())
    make_suite(tasks=[task], reference_skill=None)
    for path in ("", "health/", f"{task.digest}/", f"{task.digest}/test/"):
        page = client.get(f"/tasks/{path}").text
        assert markup not in page and "&lt;i&gt;x&lt;/i&gt;" in page


def test_a_flag_offers_a_prefilled_retirement_and_retires_nothing(client):
    suite = make_suite(tasks=[make_task("beaten"), make_task("sound")])
    publish(suite, skill={"beaten": 1.0, "sound": 0.6}, direct_skill=0.3)
    page = client.get("/tasks/health/").text
    (link,) = [unescape(part) for part in page.split('"') if "retire_task" in part]
    assert parse_qs(urlsplit(link).query) == {
        "task": ["beaten"],
        "cause": ["defeated"],
        "rationale": ["Saturated. The best model scores 100.0%, and little is left to gain."],
    }
    assert len(suite.ordered_tasks()) == 2
    client.force_login(make_delegate())
    assert "Saturated. The best model scores 100.0%" in client.get(link).text


def test_a_page_of_items_parses_no_others(client, monkeypatch):
    task = make_task("long", test=500)
    make_suite(tasks=[task], reference_skill=None)
    parse, parsed = Item.model_validate_json, []
    monkeypatch.setattr(
        Item, "model_validate_json", lambda line: parsed.append(line) or parse(line)
    )
    monkeypatch.setattr(storage, "CHUNK", 100)
    page = client.get(f"/tasks/{task.digest}/test/?page=7").context["page"]
    assert [item.prompt for item in page] == [f"long test {n}:" for n in range(150, 175)]
    assert len(parsed) == 25


def test_a_draft_s_task_is_as_private_as_the_draft(client, assembly):
    factories.make_suite()
    draft = assembly.propose("add_task", **task_terms(), draft=True)
    digest = draft.motion["entering"]["task_digest"]
    paths = (f"/tasks/{digest}/", f"/api/v1/tasks/{digest}", f"/api/v1/tasks/{digest}/checks")
    assert {client.get(path).status_code for path in paths} == {404}
    assert Visitor(assembly.seconder).client.get(f"{paths[0]}test/").status_code == 404
    assert "Which is larger?" in Visitor(assembly.proposer).read(paths[0])
    proposals.introduce(assembly.proposer, draft)
    assert {client.get(path).status_code for path in paths} == {200}
