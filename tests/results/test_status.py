"""One result, walked through every status, is described alike wherever it is named."""

import csv
import io
import json

import pytest

from consortium.boards import rankings
from consortium.console.commandline import run_subcommand
from consortium.members import tokens
from consortium.members.models import OutboxMail
from consortium.results import status
from consortium.results.review import corrections, non_compliance, objections, period, publication
from tests.support import factories as make
from tests.support.pages import Visitor
from tests.support.reviews import Review, days_later


@pytest.fixture
def agree(site, client, monkeypatch, capsys):
    def remote(*arguments):
        capsys.readouterr()
        code = run_subcommand("", "consortium.commands", "remote", [*map(str, arguments)])
        return code, "".join(capsys.readouterr())

    def check(result, label):
        rankings.advance()
        result = type(result).objects.get(pk=result.pk)
        delegate, slug, now = result.submission.delegate, result.suite.slug, status.of(result)
        assert now.label == label
        monkeypatch.setenv("CONSORTIUM_URL", site)
        monkeypatch.setenv("CONSORTIUM_TOKEN", tokens.issue(delegate, "ci"))
        read, headers, told = Visitor(delegate).read, make.bearer(delegate), now.model_dump_json()

        def get(path):
            return client.get(f"/api/v1{path}", headers=headers).json()

        def statuses(entries, key="result_id", field="status"):
            return [each[field] for each in entries if each[key] == result.pk]

        said = [get(f"/results/{result.pk}")["status"]]
        pages = [read(result.get_absolute_url())]
        if not now.see or label == "Repeat":
            submission = result.submission_id
            said += [get(f"/submissions/{submission}")["result_status"]]
            said += statuses(get("/submissions")["items"], field="result_status")
            pages += [read(f"/submissions/{submission}/")]
            assert label in read("/account/") and label in read("/submissions/")
            assert label in remote("list")[1]
            code, output = remote("watch", submission)
            assert code == (0 if now.stands else 7) and str(now) in output
        assert str(now) in remote("result", result.pk)[1]
        assert remote("result", result.pk, "--min-ratio", 1)[0] == (0 if now.stands else 7)

        board = get(f"/suites/{slug}/leaderboard")["items"]
        assert bool(statuses(board)) == now.is_ranked
        assert (result.pk in client.get(f"/suites/{slug}/board/?{label}").text) == now.is_ranked
        assert (result.pk in client.get("/progress/").text) == now.is_ranked
        assert (result.pk in json.dumps(get("/progress"))) == now.is_ranked
        everything = csv.DictReader(
            io.StringIO(client.get("/api/v1/results.csv").getvalue().decode())
        )
        rows = [row["standing"] for row in everything if row["result_id"] == result.pk]
        assert rows == ([now.standing] if result.published_at else [])
        if result.published_at:
            against = f"model={result.pk}&model=acme/reference"
            verdict = get(f"/suites/{slug}/comparison?{against}")
            assert verdict["winners"] == ([result.pk] if now.stands else [])
            (on_model,) = get(f"/models/{result.model}")["items"]
            (on_own,) = get(f"/organisations/{delegate.organisation.slug}/results")["items"]
            found = [statuses(each["entries"]) for each in (verdict, on_model, on_own)]
            said += [each for (each,) in (*found, statuses(get("/results")["items"], "id"))]
            comparison = read(f"/compare/?suite={slug}&{against}")
            assert ("a clear lead" in comparison) == now.stands
            pages += [comparison, read(f"/models/{result.model}/")]
            pages += [read(f"/organisations/{delegate.organisation.slug}/")]
        expected = json.loads(told) | {"since": None}
        assert [each | {"since": None} for each in said] == [expected] * len(said)
        for page in pages:
            assert now.reason in page and (now.is_ranked or label in page)

    return check


def test_everything_agrees_on_a_published_results_status(agree):
    case = Review()
    agree(case.result, "Under review")
    with days_later(15):
        publication.advance()
    agree(case.result, "Published")

    repeat = make.publish(case.suite, case.result.model)
    agree(repeat, "Repeat")
    non_compliance.mark([repeat], "Its submitter declared nothing.")
    agree(repeat, "Non-compliant")

    correction = corrections.correct(case.result, "The grader was mended.")
    agree(case.result, "Superseded")
    non_compliance.mark([correction], "It was trained on the test items.")
    agree(correction, "Non-compliant")


def test_everything_agrees_on_a_result_that_is_never_published(agree):
    withdrawn, barred = Review("acme/withdrawn"), Review("acme/barred")
    with days_later(3):
        period.withdraw(withdrawn.submitter, withdrawn.result)
    agree(withdrawn.result, "Withdrawn")
    objection = barred.object()
    objections.second(barred.third, objection)
    objections.decide(objection, upheld=True)
    agree(barred.result, "Barred by vote")

    day = f"{withdrawn.result.withdrawn_at:%-d %B %Y, %H:%M}"
    for viewer in (withdrawn.submitter, None):
        assert f"on {day}" in Visitor(viewer).read(withdrawn.submission.get_absolute_url())


@pytest.mark.django_db
@pytest.mark.parametrize("ending", ["withdrawn", "lapsed", "not upheld"])
def test_the_parties_hear_that_an_objection_has_ended(ending):
    case = Review()
    objection = case.object()
    if ending == "withdrawn":
        objections.withdraw(case.rival, objection)
    elif ending == "lapsed":
        case.standing_after(31)
    else:
        objections.second(case.third, objection)
        objections.decide(objection, upheld=False)
    letters = OutboxMail.objects.filter(subject__contains="has ended", body__contains=ending)
    assert {each.recipient for each in letters} >= {case.submitter.email, case.rival.email}


@pytest.mark.django_db
def test_reviewers_hear_that_a_result_is_withdrawn_and_outsiders_do_not():
    case, outsider = Review(), make.make_delegate(kind="vendor")
    period.withdraw(case.submitter, case.result)
    told = OutboxMail.objects.filter(subject__contains="will not be published")
    assert told.filter(recipient=case.rival.email).count() == 1
    assert not told.filter(recipient=outsider.email).exists()
