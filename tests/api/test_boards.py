import csv
import io
import json
import re
import sys

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from consortium import commands
from consortium.boards import rankings
from consortium.stats import ratios
from tests.support.boards import import_text, small_board
from tests.support.factories import make_model, make_organisation, make_suite, publish

pytestmark = pytest.mark.django_db
BOARD = "/api/v1/suites/one/leaderboard"


def lines(response):
    return list(csv.DictReader(io.StringIO(response.text)))


@pytest.mark.slow
def test_suite_versions_are_listed_before_imported_boards(client):
    import_text("model,a\nbase,.5\n")
    make_suite("one", is_demonstration=True)
    make_suite("two", reference_skill=None)
    rankings.advance()
    items = client.get("/api/v1/suites").json()["items"]
    assert [(i["slug"], i["pending"], i["demonstration"], i["imported"]) for i in items] == [
        ("two", True, False, False),
        ("one", False, True, False),
        ("imported:table", False, False, True),
    ]
    assert client.get("/api/v1/suites/two/leaderboard").json()["items"] == []
    assert lines(client.get("/api/v1/suites/two/leaderboard.csv")) == []
    details = [client.get(f"/api/v1/suites/{item['slug']}").json() for item in items]
    assert [(len(each["tasks"]), each["ceiling"]) for each in details] == [
        (3, None),
        (3, pytest.approx(1 / 0.3)),
        (1, 2),
    ]


@pytest.mark.slow
def test_the_leaderboard_has_the_fixed_keys_filters_and_pages(client):
    result = small_board().results.get(model__hub_id="acme/spiky")
    found = client.get(BOARD, {"max_size": "3B", "limit": 1}).json()
    assert found["count"] == 4
    fixed = {"result_id": result.pk, "model": "acme/spiky", "revision": result.model.revision}
    assert found["items"] == [found["items"][0] | fixed | {"ratio": result.ratio, "rank": 2}]
    assert client.get(BOARD, {"organisation": result.organisation.slug}).json()["count"] == 1
    assert client.get(BOARD, {"task": ["c", "b"]}).json()["items"][0]["model"] == "acme/spiky"

    for query in ({"max_size": "huge"}, {"as_of": "then"}, {"sort": "x"}, {"task": "x"}):
        response = client.get(BOARD, query)
        assert (response.status_code, response.json()["error"]["code"]) == (422, "invalid")
    assert client.get("/api/v1/suites/none/leaderboard").status_code == 404


@pytest.mark.slow
@pytest.mark.parametrize("order", [("a/x", "b/y"), ("b/y", "a/x")])
def test_equal_scores_share_a_rank_in_html_csv_and_json(client, order):
    suite = make_suite("one")
    tasks = [task.name for task in suite.ordered_tasks()]
    skills = {"a/x": (0.35, 0.55, 0.7), "b/y": (0.7, 0.35, 0.55)}
    for name in order:
        publish(suite, make_model(name), dict(zip(tasks, skills[name], strict=True)))
    rankings.advance()

    expected = [("1", "a/x"), ("1", "b/y"), ("3", "acme/reference")]
    page = client.get("/").text
    assert re.findall(r'<b>(\d+)</b>.*?<a href="[^"]*">([^<]+)', page, re.S) == expected
    for rows in (client.get(BOARD).json()["items"], lines(client.get(f"{BOARD}.csv"))):
        assert [(str(row["rank"]), row["model"]) for row in rows] == expected


@pytest.mark.slow
def test_a_download_recomputes_the_headline_exactly(client, tmp_path, monkeypatch, capsys):
    small_board()
    for row in lines(client.get(f"{BOARD}.csv", {"search": "other"})):
        scores, reference = (
            {task: float(row[f"{kind}:{task}"]) for task in "abc"}
            for kind in ("score", "reference")
        )
        assert ratios.ratio(scores, reference, float(row["floor"])) == float(row["ratio"])

    whole = client.get(f"{BOARD}.json").json()
    published = [item["ratio"] for item in whole["items"]]
    reference, floor = whole["basis"]["reference_scores"], whole["basis"]["floor"]
    assert [ratios.ratio(item["scores"], reference, floor) for item in whole["items"]] == published

    (tmp_path / "board.csv").write_bytes(client.get(f"{BOARD}.csv").content)
    flags = ["--reference=acme/reference", "--tasks=score:a,score:b,score:c", "--json"]
    monkeypatch.setattr(sys, "argv", ["consortium", "score", str(tmp_path / "board.csv"), *flags])
    commands.main()
    assert [row["ratio"] for row in json.loads(capsys.readouterr().out)["models"]] == published


def test_a_name_cannot_become_a_formula(client):
    import_text("model,=a\nbase,.5\n=LEN(A1),.9\n@cmd,-0.1\n")
    rows = lines(client.get("/api/v1/suites/imported:table/leaderboard.csv"))
    assert [row["model"] for row in rows] == ["'=LEN(A1)", "base", "'@cmd"]
    assert rows[-1]["score:=a"] == "-0.1"


@pytest.mark.slow
@pytest.mark.parametrize("address", ["/", BOARD])
def test_more_results_take_no_more_queries(client, address):
    def counts():
        rankings.advance()
        found = []
        for _ in ("first request", "later requests"):
            with CaptureQueriesContext(connection) as queries:
                assert client.get(address).status_code == 200
            found.append(len(queries))
        return found

    suite = make_suite("one")
    publish(suite)
    few = counts()
    for _ in range(4):
        publish(suite)
    assert counts() == few
    assert few[1] == 1


@pytest.mark.slow
def test_a_comparison_names_winners_reversals_and_differing_items(client):
    results = {result.model.hub_id: result for result in small_board().results.all()}
    even, spiky = results["acme/even"].pk, results["acme/spiky"].pk
    picks = {"model": [spiky, "ACME/even"]}
    verdict = client.get("/api/v1/suites/one/comparison", picks).json()
    assert (verdict["winners"], verdict["decision"]) == ([even], "split")
    assert verdict["task_winners"] == {"a": [even], "b": [even], "c": [spiky]}
    assert verdict["reversals"] == {"a": [spiky], "b": [spiky]}
    assert verdict["leads"][0]["clear"] is False

    items = client.get("/api/v1/suites/one/comparison/c", picks).json()["items"]
    assert len(items) == verdict["differing_items"]["c"]
    assert sum(1 if item["right"] == [spiky] else -1 for item in items) == 28 - 24
    assert items[0]["item"]["prompt"] == f"c test {items[0]['position']}:"

    lopsided = client.get("/api/v1/suites/one/comparison", {"model": [even, "other/weak"]}).json()
    assert (lopsided["decision"], lopsided["leads"][0]["clear"]) == ("unanimous", True)
    assert client.get("/api/v1/suites/one/comparison", {"model": [even, even]}).status_code == 422


@pytest.mark.slow
def test_results_of_different_versions_cannot_be_compared(client):
    picks = [publish(make_suite(slug)).pk for slug in ("one", "two")]
    rankings.advance()
    response = client.get("/api/v1/suites/one/comparison", {"model": picks})
    assert response.status_code == 404
    assert "one suite version" in response.json()["error"]["message"]


@pytest.mark.slow
def test_models_and_organisations_are_shown_across_boards(client):
    model = make_model("acme/Kept")
    submitter = publish(make_suite("one"), model).organisation
    publish(make_suite("two"), model)
    make_organisation("Affiliate", affiliate_of=submitter)
    applicant = make_organisation(admitted=False)
    rankings.advance()

    showings = client.get("/api/v1/models/acme/kept").json()["items"]
    assert [showing["suite"]["slug"] for showing in showings] == ["two", "one"]
    own = client.get(f"/api/v1/organisations/{submitter.slug}/results").json()["items"]
    assert own == showings[1:]
    listed = {each["slug"]: each for each in client.get("/api/v1/organisations").json()["items"]}
    assert listed["affiliate"]["affiliate_of"] == submitter.slug
    assert listed[submitter.slug]["affiliate_of"] is None
    assert applicant.slug not in listed
    assert client.get(f"/api/v1/organisations/{applicant.slug}").status_code == 404
