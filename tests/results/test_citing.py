from xml.etree import ElementTree

import pytest
from huggingface_hub import ModelCard

from consortium.results.review import corrections, non_compliance
from tests.support import factories

pytestmark = pytest.mark.django_db

ATOM = "{http://www.w3.org/2005/Atom}"
AWKWARD = "R&D <b>100%</b>: {x_1 \\input \x07"


@pytest.fixture
def result():
    suite = factories.make_suite("2.0", tasks=2, title=AWKWARD)
    return factories.publish(suite, factories.make_model("acme/big_one"), 0.6)


def citation(client, result):
    return client.get(f"/api/v1/results/{result.pk}/citation").json()


def test_a_citation_gives_version_id_and_date(client, result):
    cited = citation(client, result)
    for form in ("text", "bibtex"):
        assert f"version 2.0, result {result.pk}, published {result.published_at:%F}" in cited[form]
    assert r"R\&D <b>100\%</b>: \textbraceleft{}x\_1 \textbackslash{}input" in cited["bibtex"]
    assert cited["bibtex"].count("{") == cited["bibtex"].count("}")
    assert client.get(f"/results/{result.pk}/citation.bib").text == cited["bibtex"]


@pytest.mark.slow
def test_the_hub_reads_the_model_card_snippet(client, result):
    card = ModelCard(f"---\n{citation(client, result)['model_index']}---\n")
    headline, *tasks = card.data.eval_results

    assert (card.data.model_name, headline.dataset_name) == ("acme/big_one", AWKWARD)
    assert [each.metric_value for each in (headline, *tasks)] == [2, 0.6, 0.475, 0.6, 0.475]
    assert {each.metric_type for each in tasks} == {"fine_tuned_acc", "direct_acc"}


def test_a_badge_stops_showing_a_ratio_that_no_longer_stands(client, result):
    def badge(result):
        drawing = ElementTree.fromstring(client.get(f"/results/{result.pk}/badge.svg").content)
        return drawing[0].text

    assert badge(result) == "LM Consortium 2.0: ratio 2.00"
    correction = corrections.correct(result, "A mistake of ours.")
    non_compliance.mark([correction], "Trained on the test items.")
    assert badge(result).endswith("superseded") and badge(correction).endswith("non-compliant")
    assert f"superseded by result {correction.pk}" in citation(client, result)["text"]


def test_the_feed_tells_of_publications_corrections_and_marks_as_text(client, result):
    non_compliance.mark([corrections.correct(result, "A mistake of ours.")], AWKWARD)
    entries = ElementTree.fromstring(client.get("/feed.atom").content).findall(f"{ATOM}entry")

    titles = [entry.findtext(f"{ATOM}title").split()[0] for entry in entries]
    assert titles == ["Non-compliant.", "Correction.", "acme/big_one:", "acme/reference:"]
    assert entries[0].findtext(f"{ATOM}summary").startswith("R&amp;D &lt;b&gt;")
    assert len({entry.findtext(f"{ATOM}id") for entry in entries}) == 4
