"""Boards for tests: published through the real path, or imported from a few lines of text."""

from consortium.boards import catalogue, importing, rankings, selection
from consortium.stats.tables import read_scores
from tests.support.factories import make_model, make_suite, make_task, publish
from tests.support.score_tables import sheet_of

HUMAN = {"score": 0.9, "source": "Made up for a test"}


def small_board():
    """Four models and the reference, on tasks a, b and c. `acme/even` wins but for task c."""
    suite = make_suite("one", [make_task("a", human=HUMAN), make_task("b"), make_task("c")])
    for name, skill, parameters, licence in (
        ("acme/even", 0.6, 7 * 10**9, "mit"),
        ("acme/spiky", {"a": 0.55, "b": 0.55, "c": 0.7}, 3 * 10**9, "apache-2.0"),
        ("other/small", 0.45, 5 * 10**8, ""),
        ("other/weak", {"a": 0.0, "b": 0.3, "c": 0.35}, 10**9, "mit"),
    ):
        model = make_model(name, parameters=parameters, licence=licence)
        publish(suite, model, skill, direct_skill=0.25)
    rankings.advance()
    return suite


def import_text(text, name="table", reference="base", **beside):
    scores = read_scores(sheet_of(text))
    table = importing.Table(scores, reference, **{"errors": scores.errors} | beside)
    return importing.import_board(name, name.capitalize(), "Somebody's paper", table)


def shown(slug, **query):
    listing = catalogue.find(slug)
    return selection.select(listing, catalogue.contents(listing), selection.Query(**query))


def names(slug, **query):
    return [entry.model for entry in shown(slug, **query)]
