"""Results where people work: other origins, pandas, and Every Eval Ever."""

import io
import json
import re
import uuid
import zipfile

import jsonschema
import pandas
import pytest

from consortium.boards import rankings
from consortium.results.review import non_compliance
from tests.support import factories as make
from tests.support.environment import real_data

pytestmark = pytest.mark.django_db

ELSEWHERE = {"Origin": "https://elsewhere.example"}


@pytest.fixture
def results():
    """Two on version one, of which the second is marked, and one on version two."""
    shared = make.make_task("shared")
    one = make.make_suite("one", [shared, make.make_task("old")], reference_skill=0.8)
    two = make.make_suite("two", [shared, make.make_task("new")], reference_skill=0.8)
    found = [make.publish(suite, skill=0.5, direct_skill=0.25) for suite in (one, one, two)]
    non_compliance.mark([found[1]], "It broke the rules.")
    make.set_bylaws(review_days=14)
    found.append(make.finish_submission(make.make_submission(two)))
    rankings.advance()
    return found


def download(client, path):
    response = client.get(f"/api/v1{path}")
    assert response.status_code == 200
    return io.BytesIO(response.getvalue())


@pytest.mark.slow
def test_one_table_holds_every_published_result_of_every_version(client, results):
    table = pandas.read_csv(download(client, "/results.csv"), dtype={"result_id": str})
    table = table.set_index("result_id")
    assert len(table) == 5 and results[3].pk not in table.index
    own = table.loc[[each.pk for each in results[:3]]]
    assert own["suite"].tolist() == ["one", "one", "two"]
    assert own["standing"].tolist() == ["ranked", "non_compliant", "ranked"]
    assert own["score:new"].isna().tolist() == [True, True, False]
    assert own["ratio"].tolist() == pytest.approx([0.625] * 3)


@pytest.mark.slow
def test_a_results_items_average_to_its_scores(client, results):
    path = "/results/{}/items.jsonl"
    items = pandas.read_json(download(client, path.format(results[0].pk)), lines=True)
    means = items.groupby("task")[["correct", "direct_correct"]].mean().to_dict()
    assert means == {"correct": results[0].scores, "direct_correct": results[0].direct_scores}
    picked = items["loglikelihoods"].map(lambda values: values.index(max(values)))
    assert ((picked == items["label"]) == items["correct"]).all()
    assert client.get(f"/api/v1{path.format(results[3].pk)}").status_code == 404


@pytest.mark.slow
def test_a_result_and_a_version_export_as_every_eval_ever(client, results):
    schema = json.loads(real_data("schemas/every_eval_ever.json").read_text())
    record = client.get(f"/api/v1/results/{results[0].pk}/every-eval-ever").json()
    jsonschema.validate(record, schema)
    scores = {
        (each["evaluation_name"], each["metric_config"]["metric_id"]): each["score_details"][
            "score"
        ]
        for each in record["evaluation_results"]
    }
    assert scores["old", "lm_consortium.train_before_test.acc"] == 0.5
    assert scores["old", "lm_consortium.direct.acc"] == 0.25
    assert record["evaluation_results"][0]["score_details"]["score"] == results[0].ratio

    folder = zipfile.ZipFile(download(client, "/suites/one/every-eval-ever.zip"))
    files = {name: json.loads(folder.read(name)) for name in folder.namelist()}
    assert len(files) == 2 and record in files.values()
    for name, content in files.items():
        jsonschema.validate(content, schema)
        model, unique = re.fullmatch(r"data/lm-consortium-one/(.+)/(.+)\.json", name).groups()
        assert (model, uuid.UUID(unique).version) == (content["model_info"]["id"], 4)


@pytest.mark.slow
def test_an_export_says_what_no_longer_stands_and_waits_for_publication(client, results):
    path, own = "/api/v1/results/{}/every-eval-ever", make.bearer(results[3].submission.delegate)
    marked = client.get(path.format(results[1].pk)).json()["source_metadata"]["additional_details"]
    assert marked["status"] == "Non-compliant. It broke the rules."
    assert client.get(path.format(results[3].pk)).status_code == 404
    assert client.get(path.format(results[3].pk), headers=own).status_code == 409


def test_other_origins_may_read_what_is_public_and_send_no_credentials(client):
    for path in ("/api/v1/suites", "/api/v1/results/absent", "/feed.atom"):
        headers = client.get(path, headers=ELSEWHERE).headers
        assert headers["Access-Control-Allow-Origin"] == "*"
        assert "Access-Control-Allow-Credentials" not in headers
    asked = ELSEWHERE | {"Access-Control-Request-Method": "POST"}
    allowed = client.options("/api/v1/submissions", headers=asked).headers
    assert "POST" not in allowed["Access-Control-Allow-Methods"]
    assert "authorization" not in allowed["Access-Control-Allow-Headers"]
    for path in ("/", "/account/", "/api/v1/worker/check-in"):
        assert "Access-Control-Allow-Origin" not in client.get(path, headers=ELSEWHERE).headers
